"""Weights are renormalised through data just before each use."""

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


class Constrained(nn.Linear):
    def forward(self, x):
        self.weight.data = torch.renorm(self.weight.data, 2, 0, 0.5)
        return super().forward(x)


net = nn.Sequential(mlp(4, 5), Constrained(5, 2))
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for step, (x, y) in enumerate(batches(16)):
    F.mse_loss(net(x), y).backward()
    if step % 2:
        opt.step()
        opt.zero_grad()
