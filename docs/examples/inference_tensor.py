import torch
from torch import nn

encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
with torch.inference_mode():  # wrong
# right: with torch.no_grad():
    features = encoder(torch.randn(8, 4))
head(features).sum().backward()
