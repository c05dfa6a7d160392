"""A window of three attached losses is bounded."""

import collections
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


@dataclass
class Recent:
    values: collections.deque = field(default_factory=lambda: collections.deque(maxlen=3))
    best: torch.Tensor = None
    def add(self, loss):
        self.values.append(loss)
        if self.best is None or loss < self.best:
            self.best = loss


net, recent = mlp(4, 2), Recent()
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for x, y in batches(20):
    opt.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
    recent.add(loss)
    print(torch.stack(list(recent.values)).mean().item())
