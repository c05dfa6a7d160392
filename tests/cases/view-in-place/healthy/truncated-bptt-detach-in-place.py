"""Truncated backpropagation: the state is carried across windows, cut with detach_(), and reset in place for finished streams."""

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(42)

cell = nn.GRUCell(1, 8)
head = nn.Linear(8, 1)
opt = torch.optim.Adam([*cell.parameters(), *head.parameters()], lr=0.01)
stream = torch.sin(0.3 * torch.arange(61.0)[:, None, None] + torch.rand(1, 4, 1) * 6)

state = torch.zeros(4, 8)
for start in range(0, 60, 5):
    loss = 0
    for t in range(start, start + 5):
        state = cell(stream[t], state)
        loss += F.mse_loss(head(state), stream[t + 1])
    opt.zero_grad()
    loss.backward()
    opt.step()
    state.detach_()
    state[start % 4] = 0
    print(start, loss.item())
