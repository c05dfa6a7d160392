"""The head is sampled by Langevin steps outside any optimizer."""

import copy
import math
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


@dataclass
class Sampler:
    module: nn.Module
    rate: float = 1e-3
    draws: list = field(default_factory=list)
    def step(self):
        for p in self.module.parameters():
            p.data = p.data - self.rate * p.grad + math.sqrt(2 * self.rate) * torch.randn_like(p)
            p.grad = None
        self.draws.append(copy.deepcopy(self.module.state_dict()))


body, sampler = mlp(4, 5), Sampler(nn.Linear(5, 2))
opt = torch.optim.Adam(body.parameters(), lr=0.01)

for x, y in batches(12):
    opt.zero_grad()
    loss = F.mse_loss(sampler.module(body(x)), y, reduction="sum")
    loss.backward()
    opt.step()
    sampler.step()
