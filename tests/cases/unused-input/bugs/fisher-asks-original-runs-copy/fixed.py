import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(2)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def fisher(net, data):
    probe = copy.deepcopy(net).eval()
    totals = [torch.zeros_like(p) for p in net.parameters()]
    for x, y in data:
        loss = F.mse_loss(probe(x), y)
        grads = torch.autograd.grad(loss, list(probe.parameters()))
        totals = [t + g.square() for t, g in zip(totals, grads)]
    return totals


net = mlp(4, 2)
print([t.mean().item() for t in fisher(net, batches(3))])
