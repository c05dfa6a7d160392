"""The gradient is decayed rather than cleared, which gives heavy-ball momentum."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def decay_gradients(module, factor):
    for p in module.parameters():
        if p.grad is not None:
            p.grad.mul_(factor)


net = mlp(4, 2)
opt = SGD(net.parameters(), lr=0.02)

for x, y in batches(14):
    decay_gradients(net, 0.9)
    F.mse_loss(net(x), y).backward()
    opt.step()
