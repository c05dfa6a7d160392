import torch
from torch.nn import functional as F

x = torch.rand(4, requires_grad=True)
gate = F.hardsigmoid(x)  # wrong
# right: gate = (x / 6 + 0.5).clamp(0, 1)
(slope,) = torch.autograd.grad((gate * x).sum(), x, create_graph=True)
slope.square().sum().backward()
