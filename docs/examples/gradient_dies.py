import torch
from torch import nn

model = nn.Linear(4, 1)
nn.init.constant_(model.bias, -5.0)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(10):
    density = model(torch.randn(8, 4)).relu()  # wrong
    # right: density = nn.functional.softplus(model(torch.randn(8, 4)))
    optimizer.zero_grad()
    (density - 1).square().mean().backward()
    optimizer.step()
