import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(10):
    penalty = model.weight.data.abs().sum()  # wrong
    # right: penalty = model.weight.abs().sum()
    loss = model(torch.randn(8, 4)).square().mean() + 0.1 * penalty
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
