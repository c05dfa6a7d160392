import torch

gates = torch.ones(4, requires_grad=True) * 2
keep, forget = gates.chunk(2)
keep.sigmoid_()  # wrong
# right: keep = keep.sigmoid()
(keep * forget).sum().backward()
