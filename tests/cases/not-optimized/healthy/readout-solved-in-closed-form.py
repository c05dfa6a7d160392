"""The head is set by least squares and sits outside the optimizer."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(1)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


body, head = mlp(4, 5), nn.Linear(5, 2, bias=False)
opt = torch.optim.AdamW(body.parameters(), lr=0.01)


def solve(features, y):
    gram = features.t() @ features + 0.1 * torch.eye(5)
    return torch.linalg.solve(gram, features.t() @ y).t().contiguous()


for x, y in batches(12):
    features = body(x)
    head.weight.data = solve(features.detach(), y)
    head.zero_grad()
    opt.zero_grad()
    loss = F.mse_loss(head(features), y)
    loss.backward()
    opt.step()
