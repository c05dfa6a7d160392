import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 3)).eval()
model.requires_grad_(False)
samples = torch.randn(12, 10)
labels = model(samples).argmax(1)

radius, stride = 0.5, 0.1
delta = torch.zeros_like(samples, requires_grad=True)

for step in range(10):
    model.zero_grad()  # culprit
    loss = F.cross_entropy(model(samples + delta), labels)
    loss.backward()  # culprit
    with torch.no_grad():
        delta += stride * delta.grad.sign()  # culprit
        delta.clamp_(-radius, radius)
    print(f"step {step} loss {loss.item():.4f}")

with torch.no_grad():
    print("fooled", (model(samples + delta).argmax(1) != labels).sum().item())
