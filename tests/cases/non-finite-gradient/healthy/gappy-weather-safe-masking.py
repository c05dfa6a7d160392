"""NaN gaps in inputs and targets are replaced before any arithmetic, and a guarded logarithm uses the double where."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)


def safe_log(x):
    positive = x > 0
    return torch.where(positive, torch.where(positive, x, 1.0).log(), 0.0)


readings = torch.rand(96, 5) + 0.2
rain = readings[:, :2] * 2
readings[torch.rand_like(readings) < 0.2] = float("nan")
rain[torch.rand_like(rain) < 0.3] = float("nan")

fill = nn.Parameter(readings.nanmean(0))
net = nn.Sequential(nn.Linear(5, 10), nn.Tanh(), nn.Linear(10, 2), nn.Softplus())
optimizer = torch.optim.Adam([fill, *net.parameters()], lr=1e-2)

for x, y in DataLoader(TensorDataset(readings, rain), batch_size=8):
    predicted = net(torch.where(x.isnan(), fill, x))
    known = y.isfinite()
    error = torch.where(known, predicted - y, 0.0)
    ratio = (safe_log(predicted) - safe_log(y)) * known
    loss = (error.square() + 0.1 * ratio.square()).sum() / known.sum().clamp(min=1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item(), (predicted.detach() - y).abs().nanmean().item())
