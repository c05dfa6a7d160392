import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(10):
    # right: optimizer.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.zero_grad()  # wrong
    optimizer.step()
