"""Each loss is divided by its own detached size."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def balance(losses):
    total = torch.tensor(0.0)
    for value in losses.values():
        total += value / (value.item() + 1e-8)
    return total


net = mlp(4, 2)
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for x, y in batches(12):
    pred = net(x)
    losses = {"l1": F.l1_loss(pred, y), "l2": F.mse_loss(pred, y)}
    opt.zero_grad()
    loss = balance(losses)
    loss.backward()
    opt.step()
