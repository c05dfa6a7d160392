"""Batches with a gradient spike are dropped."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(6)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


net = mlp(4, 2)
opt = torch.optim.AdamW(net.parameters(), lr=0.01)
skipped = 0

for step, (x, y) in enumerate(batches(16)):
    if step in (1, 2, 3, 9):
        y = y + 1e4
    opt.zero_grad()
    F.mse_loss(net(x), y).backward()
    if nn.utils.clip_grad_norm_(net.parameters(), 1.0) > 100:
        skipped += 1
        continue
    opt.step()
