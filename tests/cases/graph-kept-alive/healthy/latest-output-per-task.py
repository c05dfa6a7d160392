"""A dict keeps the newest attached output of each of five tasks."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(1)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


trunk = mlp(4, 5)
heads = nn.ModuleList(nn.Linear(5, 2) for _ in range(5))
opt = Adam([*trunk.parameters(), *heads.parameters()])
latest = {}

for step, (x, y) in enumerate(batches(20)):
    task = step % len(heads)
    latest[task] = heads[task](trunk(x))
    opt.zero_grad()
    loss = F.mse_loss(latest[task], y)
    loss.backward()
    opt.step()

for task, output in latest.items():
    print(task, output.mean().item())
