import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


members = [mlp(4, 2) for _ in range(2)]
opts = [SGD(m.parameters(), lr=0.03) for m in members]
resets = [lambda: o.zero_grad() for o in opts]  # culprit

for x, y in batches(10):
    for member, opt, reset in zip(members, opts, resets):
        reset()  # culprit
        loss = F.mse_loss(member(x), y)
        loss.backward()  # culprit
        opt.step()  # culprit
