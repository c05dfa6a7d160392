"""Accumulation lasts until enough tokens are seen, across epochs."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(5)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


net = mlp(4, 2)
opt = torch.optim.AdamW(net.parameters(), lr=0.01)
tokens = 0

for epoch in range(4):
    for x, y in batches(5):
        length = int(torch.randint(3, 16, ()))
        F.mse_loss(net(x[:length]), y[:length], reduction="sum").backward()
        tokens += length
        if tokens >= 22:
            for p in net.parameters():
                p.grad /= tokens
            opt.step()
            opt.zero_grad()
            tokens = 0
    with torch.no_grad():
        print(epoch, F.mse_loss(net(x), y).item())
