"""Infinities arise in backward but masks stop them before any weight."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(2)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def pair_distances(z):
    squared = (z[:, None] - z[None]).square().sum(-1)
    diagonal = torch.eye(len(z), dtype=torch.bool)
    return squared.masked_fill(diagonal, 0.0).sqrt()


net = mlp(4, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.05)

for x, y in batches(12):
    z = net(x)
    stress = F.mse_loss(pair_distances(z), pair_distances(y))
    opt.zero_grad()
    loss = stress + 0.01 * z.relu().sqrt().mean()
    loss.backward()
    opt.step()
