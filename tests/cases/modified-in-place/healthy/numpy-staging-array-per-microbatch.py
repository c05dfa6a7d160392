"""One array is refilled for every micro-batch, after the previous backward."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(6)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


rng = np.random.default_rng(0)
staging = np.zeros((8, 4), np.float32)
inputs = torch.from_numpy(staging)
net = mlp(4, 2)
opt = torch.optim.Adam(net.parameters(), lr=0.01)


def refill():
    staging[:] = rng.normal(size=staging.shape)
    return torch.from_numpy(np.tanh(staging[:, :2]))


target = refill()

for step in range(10):
    opt.zero_grad()
    for micro in range(3):
        loss = F.mse_loss(net(inputs), target) / 3
        loss.backward()
        target = refill()
    opt.step()
