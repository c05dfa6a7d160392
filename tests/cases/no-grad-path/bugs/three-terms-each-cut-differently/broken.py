import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(4)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def objective(pred, y):
    fit = F.mse_loss(pred, y).item()  # culprit
    over = (pred > 1).float().mean()  # culprit
    spread = torch.tensor([column.var() for column in pred.t()]).sum()  # culprit
    return fit + over + 0.1 * spread


net = mlp(4, 2)
opt = torch.optim.AdamW(net.parameters(), lr=0.01)

for x, y in batches(3):
    opt.zero_grad()
    loss = objective(net(x), y)
    loss.backward()
    opt.step()
