import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(123)

RHO = 0.05
model = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 3))
base = torch.optim.SGD(model.parameters(), lr=0.1)


@torch.no_grad()
def ascend():
    norm = torch.stack([p.grad.norm() for p in model.parameters()]).norm()
    shifts = [RHO * p.grad / (norm + 1e-12) for p in model.parameters()]
    for p, e in zip(model.parameters(), shifts):
        p.add_(e)
    return shifts


@torch.no_grad()
def descend(shifts):
    for p, e in zip(model.parameters(), shifts):
        p.sub_(e)
    base.step()  # culprit


for step in range(10):
    x = torch.randn(24, 6)
    y = x[:, :3].argmax(1)
    base.zero_grad()
    F.cross_entropy(model(x), y).backward()  # culprit
    shifts = ascend()
    sharp = F.cross_entropy(model(x), y)
    sharp.backward()  # culprit
    descend(shifts)
    print(step, sharp.item())
