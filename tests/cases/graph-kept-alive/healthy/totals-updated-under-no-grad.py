"""Totals and tables receive attached tensors while grad is off."""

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


class Stats:
    def __init__(self):
        self.total, self.table, self.rows = torch.zeros(()), torch.zeros(20, 2), []

    @torch.no_grad()
    def update(self, step, loss, pred):
        self.total += loss
        self.table[step] = pred.mean(0)
        self.rows.append(loss.clone())


net, stats = mlp(4, 2), Stats()
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for step, (x, y) in enumerate(batches(20)):
    pred = net(x)
    opt.zero_grad()
    loss = F.mse_loss(pred, y)
    loss.backward()
    opt.step()
    stats.update(step, loss, pred)
