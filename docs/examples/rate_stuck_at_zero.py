import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, step / 20))
for batch in torch.randn(30, 8, 4):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    # right: warm_up.step()
warm_up.step()  # wrong
