"""A saliency probe runs between backward and step without touching gradients."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(6)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


net, seen = mlp(4, 2), {}
net[1].register_forward_hook(lambda module, args, out: seen.update(features=out))
opt = torch.optim.Adam(net.parameters(), lr=0.01)


def cam(x):
    score = net(x).amax(1).sum()
    (grad,) = torch.autograd.grad(score, seen["features"])
    return (grad.mean(0) * seen["features"]).relu().detach()


maps = []

for x, y in batches(14):
    F.mse_loss(net(x), y).backward()
    maps.append(cam(x[:2]))
    opt.step()
    opt.zero_grad()
