"""Clean and perturbed gradients add up before one step."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(3)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


class Perturber:
    def __init__(self, module):
        self.params = list(module.parameters())

    def attack(self):
        self.backup = [p.data.clone() for p in self.params]
        for p in self.params:
            p.data.add_(0.01 * p.grad / (p.grad.norm() + 1e-8))

    def restore(self):
        for p, old in zip(self.params, self.backup):
            p.data = old


net = mlp(4, 2)
awp = Perturber(net)
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for x, y in batches(12):
    F.mse_loss(net(x), y).backward()
    awp.attack()
    F.mse_loss(net(x), y).backward()
    awp.restore()
    opt.step()
    opt.zero_grad()
