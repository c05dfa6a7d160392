"""BYOL: the frozen target is a submodule, so the optimizer holds it and never moves it."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(18)


class BYOL(nn.Module):
    def __init__(self):
        super().__init__()
        self.online = nn.Sequential(nn.Linear(12, 16, bias=False), nn.BatchNorm1d(16), nn.ReLU(True), nn.Linear(16, 6))
        self.predictor = nn.Sequential(nn.Linear(6, 10), nn.ReLU(True), nn.Linear(10, 6))
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    def forward(self, a, b):
        with torch.no_grad():
            za, zb = self.target(a), self.target(b)
        pa, pb = self.predictor(self.online(a)), self.predictor(self.online(b))
        return (4 - 2 * F.cosine_similarity(pa, zb) - 2 * F.cosine_similarity(pb, za)).mean()

    def update_target(self, decay):
        for t, o in zip(self.target.parameters(), self.online.parameters()):
            t.data = decay * t.data + (1 - decay) * o.data


learner = BYOL()
optimizer = torch.optim.SGD(learner.parameters(), lr=0.05, momentum=0.9)
for step in range(12):
    x = torch.randn(14, 12)
    loss = learner(F.dropout(x, 0.2), F.dropout(x, 0.2))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    learner.update_target(1 - 0.01 * (math.cos(math.pi * step / 12) + 1) / 2)
