import torch

weight = torch.randn(4, requires_grad=True) * 0.1  # wrong
# right: weight = (torch.randn(4) * 0.1).requires_grad_()
optimizer = torch.optim.SGD([weight], lr=0.01)
