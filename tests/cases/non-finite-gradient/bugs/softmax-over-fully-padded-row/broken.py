import math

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


def attend(scores, padding):
    bias = torch.zeros_like(scores)
    bias[padding] = -math.inf  # culprit
    weights = (scores + bias).softmax(1)  # culprit
    return weights.nan_to_num(0.0)


net = mlp(4, 4)
opt = torch.optim.AdamW(net.parameters(), lr=0.01)

for step, (x, y) in enumerate(batches(10)):
    lengths = torch.randint(1, 5, (16, 1))
    lengths[0] = 0 if step == 4 else 2
    weights = attend(net(x), torch.arange(4) >= lengths)
    opt.zero_grad()
    loss = F.mse_loss((weights * x).sum(1), y[:, 0])
    loss.backward()
    opt.step()
