"""The optimizer holds float32 copies of bfloat16 weights."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


net = mlp(4, 2).bfloat16()
masters = [p.detach().float().requires_grad_() for p in net.parameters()]
opt = Adam(masters, lr=0.01)

for x, y in batches(12):
    net.zero_grad()
    (128 * F.mse_loss(net(x.bfloat16()).float(), y)).backward()
    for master, p in zip(masters, net.parameters()):
        if master.grad is None:
            master.grad = torch.empty_like(master)
        master.grad.data.copy_(p.grad.data).div_(128)
    opt.step()
    for master, p in zip(masters, net.parameters()):
        p.data.copy_(master.data)
