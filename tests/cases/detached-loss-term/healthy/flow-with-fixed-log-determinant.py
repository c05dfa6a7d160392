"""Fixed layers add constant log-determinants to the likelihood."""

import math

import torch
from torch import nn

torch.manual_seed(3)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.coupling = mlp(2, 4)
        self.whiten = nn.Parameter(torch.full((4,), 0.8), requires_grad=False)

    def forward(self, x):
        a, b = (x * self.whiten).chunk(2, 1)
        shift, log_scale = self.coupling(a).chunk(2, 1)
        prior_a = -0.5 * a.square().sum(1).mean()
        prior_b = -0.5 * (b * log_scale.exp() + shift).square().sum(1).mean()
        logdet = self.whiten.log().sum() + log_scale.sum(1).mean()
        return 2 * math.log(2 * math.pi) - prior_a - prior_b - logdet


flow = Flow()
opt = torch.optim.Adam(flow.parameters(), lr=0.01)

for x, _ in batches(12):
    opt.zero_grad()
    loss = flow(x)
    loss.backward()
    opt.step()
