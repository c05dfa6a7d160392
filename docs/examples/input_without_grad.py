import torch
from torch import nn

model = nn.Linear(4, 1)
points = torch.randn(8, 4)  # wrong
# right: points = torch.randn(8, 4).requires_grad_()
torch.autograd.grad(model(points).sum(), points)
