"""Minus infinity marks forbidden moves in a chain model."""

import math

import torch
from torch import nn

torch.manual_seed(0)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


emit = mlp(4, 3)
emit.moves = nn.Parameter(torch.zeros(3, 3))
forbidden = torch.eye(3).roll(1, 0).bool()
opt = torch.optim.Adam(emit.parameters(), lr=0.01)

for x, _ in batches(10, 5):
    scores, moves = emit(x), emit.moves.masked_fill(forbidden, -math.inf)
    alpha = scores[0]
    for row in scores[1:]:
        alpha = (alpha[:, None] + moves).logsumexp(0) + row
    tags = torch.arange(5) % 3
    gold = scores[torch.arange(5), tags].sum() + moves[tags[:-1], tags[1:]].sum()
    opt.zero_grad()
    loss = alpha.logsumexp(0) - gold
    loss.backward()
    opt.step()
