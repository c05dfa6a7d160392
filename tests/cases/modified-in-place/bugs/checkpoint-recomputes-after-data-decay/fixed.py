import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(3)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def decay(module):
    for p in module.parameters():
        p.data.mul_(0.9)


block = mlp(4, 2)
opt = torch.optim.AdamW(block.parameters(), lr=0.01)

for x, y in batches(10):
    loss = F.mse_loss(checkpoint(block, x, use_reentrant=False), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    decay(block)
