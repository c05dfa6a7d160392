"""Buffers and an averaged copy change between a checkpointed forward and its backward."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import AdamW
from torch.utils.checkpoint import checkpoint

torch.manual_seed(2)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


block = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(0.1), nn.Linear(6, 2))
average = copy.deepcopy(block).eval()
opt = AdamW(block.parameters(), lr=0.01, fused=True)


def track():
    for slow, fast in zip(average.parameters(), block.parameters()):
        slow.data.mul_(0.9).add_(fast.data, alpha=0.1)


for x, y in batches(10):
    first = checkpoint(block, x, use_reentrant=False)
    second = checkpoint(block, x + 0.1, use_reentrant=False)
    track()
    opt.zero_grad()
    loss = F.mse_loss(first, y) + F.mse_loss(first, second)
    loss.backward()
    opt.step()
