import torch
from torch import nn

model = nn.Linear(4, 3)
scores = model(torch.randn(8, 4))
scores = scores.softmax(1)  # wrong
nn.functional.cross_entropy(scores, torch.randint(3, (8,))).backward()
