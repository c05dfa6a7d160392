import torch
from torch import nn
from spectra_fixed import magnitude

torch.manual_seed(6)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def criterion(pred, target):
    gap = magnitude(pred) - magnitude(target)
    return gap.square().mean()


net = mlp(4, 2)
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for x, y in batches(3):
    opt.zero_grad()
    loss = criterion(net(x), y)
    loss.backward()
    opt.step()
