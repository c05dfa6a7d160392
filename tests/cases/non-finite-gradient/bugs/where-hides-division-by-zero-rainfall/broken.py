import torch
from torch import nn

torch.manual_seed(16)


def relative_error(predicted, observed):
    wet = observed > 0
    error = (predicted - observed).abs()
    relative = error / observed  # culprit
    return torch.where(wet, relative, error).mean()


model = nn.Sequential(nn.Linear(6, 14), nn.Tanh(), nn.Linear(14, 1), nn.Softplus())
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)

for day in range(10):
    weather = torch.randn(12, 6)
    rainfall = weather[:, :1].abs().add_(0.5)
    if day >= 4:
        rainfall[weather[:, 1] > 0.3] = 0
    loss = relative_error(model(weather), rainfall)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(day, loss.item())
