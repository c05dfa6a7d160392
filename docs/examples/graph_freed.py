import torch
from torch import nn

cell, state = nn.GRUCell(4, 4), torch.zeros(1, 4)
for _ in range(10):
    state = cell(torch.randn(1, 4), state)
    state.sum().backward()
    # right: state = state.detach()
