import torch
from torch.utils.checkpoint import checkpoint

x = torch.randn(8, 3, requires_grad=True)
for layer in torch.nn.Linear(3, 4), torch.nn.Linear(4, 5):
    x = checkpoint(lambda x: layer(x), x, use_reentrant=False)  # wrong
    # right: x = checkpoint(lambda x, layer: layer(x), x, layer, use_reentrant=False)
x.sum().backward()
