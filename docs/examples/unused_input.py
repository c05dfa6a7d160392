import torch

x = torch.ones(2, 2, requires_grad=True)
score = x.square().sum()
torch.autograd.grad(score, x.view(-1))  # wrong
# right: torch.autograd.grad(score, x)
