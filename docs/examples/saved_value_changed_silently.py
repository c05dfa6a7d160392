import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
loss = model(torch.randn(8, 4)).sum()
model[1].weight.data.mul_(0.5).add_(1)  # wrong
loss.backward()
# right: model[1].weight.data.mul_(0.5).add_(1)
