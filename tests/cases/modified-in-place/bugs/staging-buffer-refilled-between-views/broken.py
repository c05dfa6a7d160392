import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(6)

encoder = nn.Sequential(nn.Linear(13, 18), nn.GELU(), nn.Linear(18, 6))
optimizer = torch.optim.Adam(encoder.parameters(), lr=1e-3)
data = torch.randn(36, 13)
staging = torch.empty(12, 13)


def embed(batch):
    noise = torch.randn_like(batch).mul_(0.1)
    torch.add(batch, noise, out=staging)  # culprit
    return F.normalize(encoder(staging), dim=1)


for batch in data.split(12):
    first = embed(batch)
    second = embed(batch)
    logits = first @ second.T
    logits /= 0.2
    labels = torch.arange(len(batch))
    loss = F.cross_entropy(logits, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item(), (logits.detach().argmax(1) == labels).float().mean().item())
