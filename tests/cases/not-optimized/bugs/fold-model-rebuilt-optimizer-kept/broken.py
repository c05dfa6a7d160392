import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(20)


def build():
    return nn.Sequential(nn.Linear(7, 11), nn.Tanh(), nn.Linear(11, 1))  # culprit


x = torch.randn(45, 7)
y = x[:, :2].sum(1, keepdim=True)
folds = torch.arange(45) % 3
model = build()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)  # culprit

for fold in range(3):
    if fold:
        model = build()  # culprit
    train = folds != fold
    for epoch in range(6):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x[train]), y[train])  # culprit
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        print(fold, F.mse_loss(model(x[~train]), y[~train]).item())
