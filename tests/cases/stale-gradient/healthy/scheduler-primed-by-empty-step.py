"""An empty step primes the schedule, and a range test is rolled back."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD

torch.manual_seed(2)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


net = mlp(4, 2)
opt = SGD(net.parameters(), lr=0.1)
saved = copy.deepcopy((net.state_dict(), opt.state_dict()))

for rate, (x, y) in zip(np.logspace(-4, 0, 5), batches(5)):
    opt.param_groups[0]["lr"] = float(rate)
    opt.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
net.load_state_dict(saved[0])
opt.load_state_dict(saved[1])
schedule = torch.optim.lr_scheduler.LambdaLR(opt, lambda t: min(1, t / 5))
opt.zero_grad()
opt.step()

for x, y in batches(12):
    opt.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
    schedule.step()
