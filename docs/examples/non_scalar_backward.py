import torch
from torch import nn

model = nn.Linear(4, 1)
loss = model(torch.randn(8, 4)).square()  # wrong
# right: loss = model(torch.randn(8, 4)).square().mean()
loss.backward()
