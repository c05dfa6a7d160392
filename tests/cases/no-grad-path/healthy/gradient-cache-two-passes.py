"""Embeddings are detached for the loss and their gradients replayed in chunks."""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(4)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


encoder = mlp(4, 3)
opt = torch.optim.Adam(encoder.parameters(), lr=0.01)


def contrastive(z):
    logits = z @ z.t()
    logits.fill_diagonal_(-math.inf)
    return F.cross_entropy(logits, torch.arange(16).roll(8))


for x, _ in batches(10, 8):
    views = torch.cat([x, x + 0.1 * torch.randn_like(x)])
    with torch.no_grad():
        cached = encoder(views)
    contrastive(cached.requires_grad_()).backward()
    for chunk, grad in zip(views.split(4), cached.grad.split(4)):
        (encoder(chunk) * grad).sum().backward()
    opt.step()
    opt.zero_grad()
