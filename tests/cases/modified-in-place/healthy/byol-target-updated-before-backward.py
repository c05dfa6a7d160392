"""BYOL: the target is updated between forward and backward, which no graph depends on."""

import copy
import random

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(16)
random.seed(16)


def tower():
    return nn.Sequential(nn.Conv1d(3, 8, 5), nn.GELU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 5))


online, predictor = tower(), nn.Linear(5, 5)
target = copy.deepcopy(online)
optimizer = torch.optim.AdamW([*online.parameters(), *predictor.parameters()], lr=3e-3)


def augment(x):
    x = x.clone()
    start = random.randrange(12)
    x[..., start : start + 4] = 0
    return x


for step in range(12):
    signals = torch.randn(10, 3, 16)
    views = augment(signals), augment(signals)
    loss = 0
    for a, b in (views, views[::-1]):
        loss += (F.normalize(predictor(online(a))) - F.normalize(target(b)).detach()).square().sum(1).mean()
    for slow, fast in zip(target.parameters(), online.parameters()):
        slow.data.mul_(0.95).add_(fast.data, alpha=0.05)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
