"""A hand-written loss scaler overflows until it finds its range."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


net = mlp(4, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
scale = 2.0**24

for x, y in batches(16):
    loss = F.mse_loss(net(x).half().float(), y)
    (loss * scale).backward()
    if all(p.grad.isfinite().all() for p in net.parameters()):
        for p in net.parameters():
            p.grad.div_(scale)
        opt.step()
    else:
        scale /= 8
    opt.zero_grad()
