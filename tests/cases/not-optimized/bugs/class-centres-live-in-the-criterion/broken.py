import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class CentreLoss(nn.Module):
    def __init__(self, classes, width):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(classes, width))  # culprit

    def forward(self, features, labels):
        return (features - self.centres[labels]).square().sum(1).mean()  # culprit


model = nn.ModuleDict({"body": nn.Sequential(nn.Linear(6, 4), nn.Tanh()), "head": nn.Linear(4, 3)})
centre_loss = CentreLoss(3, 4)  # culprit
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)  # culprit

for step in range(10):
    x = torch.randn(24, 6)
    labels = x[:, :3].argmax(1)
    features = model["body"](x)
    loss = F.cross_entropy(model["head"](features), labels) + 0.1 * centre_loss(features, labels)  # culprit
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
