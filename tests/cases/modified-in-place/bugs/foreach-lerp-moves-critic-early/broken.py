import copy

import torch
import torch.nn.functional as F
from torch import nn
from polyak import soft_update

torch.manual_seed(3)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


nets = nn.ModuleDict({"actor": mlp(4, 2), "critic": mlp(2, 1)})
nets["target"] = copy.deepcopy(nets["critic"]).requires_grad_(False)
opt = torch.optim.Adam(nets.parameters(), lr=0.01)

for x, y in batches(3):
    loss = F.mse_loss(nets["critic"](y), x[:, :1]) - nets["target"](nets["actor"](x)).mean()
    soft_update(nets["target"], nets["critic"])  # culprit
    opt.zero_grad()
    loss.backward()
    opt.step()
