"""Test-time adaptation that steps only when the input mean drifts."""
import torch
from torch import nn

torch.manual_seed(37)
net = nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 3))
net.requires_grad_(False)
net[1].requires_grad_(True)
tent = torch.optim.SGD(net[1].parameters(), lr=0.1)

predictions, adapted = [], 0
for i in range(36):
    x = torch.randn(32, 5) + (2.0 if i >= 31 else 0.0)
    logits = net(x)
    predictions.append(logits.argmax(1))
    if x.mean().abs() > 1:
        entropy = -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
        entropy.backward()
        tent.step()
        tent.zero_grad()
        adapted += 1

assert adapted == 5 and (net[1].weight != 1).any()
