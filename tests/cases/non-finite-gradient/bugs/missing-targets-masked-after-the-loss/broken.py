import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def masked_mse(predicted, readings):
    known = ~readings.isnan()
    errors = F.mse_loss(predicted, readings, reduction="none")  # culprit
    return errors[known].mean()  # culprit


weather = torch.randn(80, 5)
readings = weather[:, :2] + 0.1 * torch.randn(80, 2)
readings[[27, 50], 1] = float("nan")

model = nn.Sequential(nn.Linear(5, 12), nn.Tanh(), nn.Linear(12, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step, (x, y) in enumerate(zip(weather.split(8), readings.split(8))):
    loss = masked_mse(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
