import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(10):
    optimizer.zero_grad()
    model(torch.randn(8, 4)).square().sum().backward()
    for param in model.parameters():
        param.grad.clamp(-1, 1)  # wrong
        # right: param.grad.clamp_(-1, 1)
    optimizer.step()
