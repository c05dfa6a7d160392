"""A learned initial state gets a gradient only in the first window."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(1)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


cell, start = nn.GRUCell(4, 2), nn.Parameter(torch.zeros(16, 2))
opt = Adam([*cell.parameters(), start], lr=0.01)


def run_window(hidden):
    total = 0
    for x, y in batches(3):
        hidden = cell(x, hidden)
        total += F.mse_loss(hidden, y)
    return hidden, total


for sequence in range(2):
    hidden = start
    for window in range(9):
        hidden, loss = run_window(hidden)
        opt.zero_grad()
        loss.backward()
        opt.step()
        hidden = hidden.data
