import torch

one_hot = torch.zeros(3, requires_grad=True)  # wrong
# right: one_hot = torch.zeros(3)
one_hot[1] = 1
