import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import LBFGS

torch.manual_seed(5)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def fit(net, x, y):
    opt = LBFGS(net.parameters(), lr=0.05, max_iter=3)
    def closure():
        loss = F.mse_loss(net(x), y)
        loss.backward()  # culprit
        return loss
    for _ in range(8):
        opt.zero_grad()  # culprit
        opt.step(closure)  # culprit


net = mlp(4, 2)

for x, y in batches(1):
    fit(net, x, y)
