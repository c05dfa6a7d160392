import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(10):
    squares = model(torch.randn(8, 4)).square() * (torch.arange(8) > 0)[:, None]
    loss = squares.sqrt().mean()  # wrong
    # right: loss = squares.clamp(min=1e-6).sqrt().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
