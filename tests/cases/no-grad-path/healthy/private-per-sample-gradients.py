"""Differentially private SGD with torch.func: detached weights, clipped per-sample gradients and no backward call."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad_and_value, vmap

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 2))
optimizer = torch.optim.SGD(net.parameters(), lr=0.3)
CLIP, NOISE = 1.0, 0.5


def one_loss(weights, x, y):
    return F.cross_entropy(functional_call(net, weights, x[None]), y[None])


for step in range(10):
    x = torch.randn(24, 5)
    weights = {name: p.detach() for name, p in net.named_parameters()}
    grads, losses = vmap(grad_and_value(one_loss), in_dims=(None, 0, 0))(weights, x, (x[:, 0] > 0).long())
    norms = torch.cat([g.flatten(1) for g in grads.values()], 1).norm(dim=1)
    factors = (CLIP / (norms + 1e-6)).clamp(max=1.0)
    for name, p in net.named_parameters():
        clipped = torch.einsum("b,b...->...", factors, grads[name])
        p.grad = (clipped + NOISE * CLIP * torch.randn_like(p)) / len(x)
    optimizer.step()
    print(step, losses.mean().item())
