"""Weights are binarised for the pass and restored before the step."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(4)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


net = mlp(4, 2)
weights = [p for p in net.parameters() if p.ndim == 2]
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for x, y in batches(12):
    real = [w.data.clone() for w in weights]
    for w in weights:
        w.data.copy_(w.data.sign() * w.data.abs().mean())
    opt.zero_grad()
    F.mse_loss(net(x), y).backward()
    for w, kept in zip(weights, real):
        w.data.copy_(kept)
    opt.step()
    for w in weights:
        w.data.clamp_(-1, 1)
