"""Floor and round appear beside paths that carry the gradient."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(0)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.knots, self.step = nn.Parameter(torch.linspace(-1, 1, 9)), nn.Parameter(torch.tensor(0.1))

    def forward(self, x):
        position = x.sigmoid() * 7.99
        low = position.floor()
        value = torch.lerp(self.knots[low.long()], self.knots[low.long() + 1], position - low)
        scaled = value / self.step
        return (scaled + (scaled.round() - scaled).detach()) * self.step


net = nn.Sequential(mlp(4, 2), Table())
opt = Adam(net.parameters())

for x, y in batches(12):
    opt.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
