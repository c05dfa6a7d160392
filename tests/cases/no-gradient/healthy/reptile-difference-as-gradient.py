"""Reptile: the outer optimizer steps on gradients that no backward made."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(35)


def sample_task():
    centres = torch.randn(3, 8)
    labels = torch.arange(15) % 3
    return centres[labels] + 0.3 * torch.randn(15, 8), labels


meta = nn.Sequential(nn.Linear(8, 12), nn.ReLU(True), nn.Linear(12, 3))
outer = torch.optim.SGD(meta.parameters(), lr=0.5)

for episode in range(8):
    learner = copy.deepcopy(meta)
    inner = torch.optim.Adam(learner.parameters(), lr=0.01, betas=(0.0, 0.999))
    x, y = sample_task()
    for _ in range(3):
        inner.zero_grad()
        loss = F.cross_entropy(learner(x), y)
        loss.backward()
        inner.step()
    for slow, fast in zip(meta.parameters(), learner.parameters()):
        slow.grad = slow.data - fast.data
    outer.step()
    outer.zero_grad()
    print(episode, loss.item())
