"""The trunk is meant to collect both heads' gradients."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(1)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


trunk = mlp(4, 5)
heads = {task: nn.Linear(5, 1) for task in (0, 1)}
head_opts = {task: Adam(head.parameters()) for task, head in heads.items()}
opt = torch.optim.AdamW(trunk.parameters(), lr=0.01)

for x, y in batches(12):
    opt.zero_grad()
    for task, head in heads.items():
        head_opts[task].zero_grad()
        loss = F.mse_loss(head(trunk(x))[:, 0], y[:, task])
        loss.backward()
        head_opts[task].step()
    opt.step()
