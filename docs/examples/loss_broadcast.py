import torch
from torch import nn

model, targets = nn.Linear(4, 1), torch.randn(8)
predictions = model(torch.randn(8, 4))
# right: predictions = predictions.squeeze(1)
(predictions - targets).square().mean().backward()
