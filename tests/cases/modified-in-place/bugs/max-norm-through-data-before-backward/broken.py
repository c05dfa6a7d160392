import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(32)


def constrain(layer, limit):
    norms = layer.weight.data.norm(dim=1, keepdim=True)
    layer.weight.data.mul_((limit / norms).clamp_(max=1))  # culprit


net = nn.Sequential(nn.Linear(16, 10), nn.ELU(), nn.Linear(10, 4))
optimizer = torch.optim.SGD(net.parameters(), lr=0.3)

for step in range(10):
    eeg = torch.randn(24, 16)
    eeg -= eeg.mean(1, keepdim=True)
    labels = eeg[:, :4].argmax(1)
    optimizer.zero_grad()
    loss = F.cross_entropy(net(eeg), labels)
    constrain(net[2], 0.25)  # culprit
    loss.backward()
    optimizer.step()
    print(step, loss.item())

with torch.no_grad():
    print("row norms", net[2].weight.norm(dim=1))
