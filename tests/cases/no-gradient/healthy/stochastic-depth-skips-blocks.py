"""Stochastic depth: a skipped block has no gradient in that step."""

import random

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(37)
random.seed(37)


class Block(nn.Module):
    def __init__(self, survival):
        super().__init__()
        self.survival = survival
        self.branch = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4))

    def forward(self, x):
        if self.training and random.random() > self.survival:
            return x
        out = self.branch(x)
        if self.training:
            out /= self.survival
        out += x
        return out.relu_()


blocks = [Block(p) for p in (0.9, 0.7, 0.5, 0.35)]
model = nn.Sequential(nn.Conv2d(1, 4, 1), *blocks, nn.Flatten(), nn.Linear(100, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
for step in range(16):
    loss = F.cross_entropy(model(torch.randn(6, 1, 5, 5)), torch.randint(3, (6,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
