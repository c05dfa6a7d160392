import torch
from torch import nn

model = nn.Linear(4, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(10):
    rates = model(torch.randn(8, 4)).relu()
    loss = -rates.log().mean()  # wrong
    # right: loss = -rates.clamp(min=1e-6).log().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
