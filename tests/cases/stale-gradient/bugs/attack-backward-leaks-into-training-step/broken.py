import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def fgsm(model, x, y, radius):
    x = x.clone().requires_grad_()
    loss = F.cross_entropy(model(x), y, reduction="sum")
    loss.backward()  # culprit
    return (x + radius * x.grad.sign()).detach()


model = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

for step in range(10):
    x = torch.randn(16, 6)
    y = (x[:, 0] > 0).long()
    optimizer.zero_grad()  # culprit
    adversarial = fgsm(model, x, y, radius=0.1)  # culprit
    loss = F.cross_entropy(model(adversarial), y)
    loss.backward()
    optimizer.step()  # culprit
    print(f"step {step} robust loss {loss.item():.4f}")
