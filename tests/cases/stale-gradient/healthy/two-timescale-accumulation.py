"""The body steps every fourth batch and the head on every batch."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD

torch.manual_seed(5)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


parts = {"body": mlp(4, 5), "head": nn.Linear(5, 2)}
periods = {"body": 4, "head": 1}
opts = {k: SGD(m.parameters(), lr=0.05 / periods[k]) for k, m in parts.items()}

for step, (x, y) in enumerate(batches(20), 1):
    F.mse_loss(parts["head"](parts["body"](x)), y).backward()
    for name, opt in opts.items():
        if step % periods[name] == 0:
            opt.step()
            opt.zero_grad()
