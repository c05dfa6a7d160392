import torch
from torch import nn

model = nn.Linear(4, 3)
scores = model(torch.randn(8, 4))
loss = scores.argmax(1).float().mean()  # wrong
# right: loss = (scores.softmax(1) @ torch.arange(3.0)).mean()
loss.backward()
