"""CycleGAN: the critics are frozen for the generators' turn and train on pooled, detached samples."""

import itertools
import random
from collections import deque

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(1)
random.seed(1)


def mlp(outputs):
    return nn.Sequential(nn.Linear(4, 10), nn.LeakyReLU(0.2, True), nn.Linear(10, outputs))


to_b, to_a = mlp(4), mlp(4)
critics = nn.ModuleList([mlp(1), mlp(1)])
opt_g = torch.optim.Adam(itertools.chain(to_a.parameters(), to_b.parameters()), lr=2e-3)
opt_d = torch.optim.Adam(critics.parameters(), lr=2e-3)
pools = [deque(maxlen=5), deque(maxlen=5)]

for step in range(12):
    a, b = torch.randn(7, 4), torch.rand(7, 4)
    fakes = to_a(b), to_b(a)
    critics.requires_grad_(False)
    opt_g.zero_grad()
    loss_g = sum((critic(fake) - 1).square().mean() for critic, fake in zip(critics, fakes))
    loss_g += 10 * (F.l1_loss(to_b(fakes[0]), b) + F.l1_loss(to_a(fakes[1]), a))
    loss_g.backward()
    opt_g.step()

    critics.requires_grad_(True)
    opt_d.zero_grad()
    for critic, pool, real, fake in zip(critics, pools, (a, b), fakes):
        pool.append(fake.detach())
        loss_d = (critic(real) - 1).square().mean() + critic(random.choice(pool)).square().mean()
        (loss_d / 2).backward()
    opt_d.step()
