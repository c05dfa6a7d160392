import torch
from torch import nn

down, up = nn.Linear(4, 2, bias=False), nn.Linear(2, 4, bias=False)
nn.init.zeros_(down.weight)  # wrong
nn.init.zeros_(up.weight)
optimizer = torch.optim.SGD([down.weight, up.weight], lr=0.01)
for _ in range(10):
    loss = (up(down(torch.randn(8, 4))) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
