"""Each parameter is stepped and cleared by its own hook."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(1)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def attach(module):
    optimizers = {p: Adam([p], lr=0.01) for p in module.parameters()}
    def apply(p):
        optimizers[p].step()
        optimizers[p].zero_grad()
    for p in optimizers:
        p.register_post_accumulate_grad_hook(apply)


net = mlp(4, 2)
attach(net)

for x, y in batches(12):
    F.mse_loss(net(x), y).backward()
