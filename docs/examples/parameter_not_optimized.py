import torch
from torch import nn

model = nn.Linear(4, 1)
model.blocks = [nn.Linear(4, 4)]  # wrong
# right: model.blocks = nn.ModuleList([nn.Linear(4, 4)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(10):
    loss = model(model.blocks[0](torch.randn(8, 4))).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
