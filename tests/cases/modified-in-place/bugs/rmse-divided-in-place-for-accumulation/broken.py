import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class RMSELoss(nn.Module):
    def forward(self, predicted, wanted):
        return torch.sqrt(F.mse_loss(predicted, wanted) + 1e-8)


features = torch.randn(64, 6)
prices = features[:, :2].sum(1, keepdim=True)
model = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 1))
criterion = RMSELoss()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
accumulate, seen = 2, 0.0

for index, (x, y) in enumerate(zip(features.split(8), prices.split(8)), start=1):
    loss = criterion(model(x), y)
    seen += loss.item()
    loss /= accumulate  # culprit
    loss.backward()
    if index % accumulate == 0:
        optimizer.step()
        optimizer.zero_grad()
print(f"mean rmse {seen / index:.3f}")
