"""Backward passes with no step estimate importances between tasks."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(3)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def importance(net, data):
    fisher = [torch.zeros_like(p) for p in net.parameters()]
    for x, y in data:
        net.zero_grad()
        F.mse_loss(net(x), y).backward()
        for f, p in zip(fisher, net.parameters()):
            f += p.grad.data**2
    return [(p, p.data.clone(), f) for p, f in zip(net.parameters(), fisher)]


net, anchors = mlp(4, 2), []
opt = torch.optim.SGD(net.parameters(), lr=0.05)

for task in (1, -1):
    for x, y in batches(6):
        penalty = sum((f * (p - old) ** 2).sum() for p, old, f in anchors)
        opt.zero_grad()
        loss = F.mse_loss(net(x), task * y) + penalty
        loss.backward()
        opt.step()
    anchors += importance(net, batches(8))
