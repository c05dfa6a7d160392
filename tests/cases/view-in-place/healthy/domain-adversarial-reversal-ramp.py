"""DANN: the reversed gradient starts at exactly zero and grows with training."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(33)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return grad.neg() * ctx.strength, None


extractor = nn.Sequential(nn.Linear(9, 11), nn.ReLU(True))
labeller, domain = nn.Linear(11, 3), nn.Linear(11, 1)
optimizer = torch.optim.SGD(nn.ModuleList([extractor, labeller, domain]).parameters(), lr=0.05)

for step in range(12):
    strength = 2 / (1 + math.exp(-10 * step / 12)) - 1
    source, target = torch.randn(10, 9), torch.randn(10, 9) + 0.7
    optimizer.zero_grad()
    h = extractor(source)
    loss = F.cross_entropy(labeller(h), source[:, :3].argmax(1))
    loss += F.softplus(domain(Reverse.apply(h, strength))).mean()
    loss.backward()
    F.softplus(-domain(Reverse.apply(extractor(target), strength))).mean().backward()
    optimizer.step()
