"""One backward feeds both the weights and a persistent perturbation."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(3)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


net = mlp(4, 2)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
noise = torch.zeros(16, 4)

for x, y in batches(5):
    for replay in range(3):
        delta = noise.clone().requires_grad_()
        loss = F.mse_loss(net(x + delta), y)
        opt.zero_grad()
        loss.backward()
        noise += 0.02 * delta.grad.sign()
        noise.clamp_(-0.05, 0.05)
        opt.step()
