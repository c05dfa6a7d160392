"""Losses of eight batches are kept and differentiated together."""

import torch
import torch.nn.functional as F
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


def main():
    net, pending = mlp(4, 2), []
    opt = torch.optim.Adam(net.parameters(), lr=0.01)
    for x, y in batches(64, 4):
        pending.append(F.mse_loss(net(x), y))
        if len(pending) == 8:
            opt.zero_grad()
            loss = torch.stack(pending).logsumexp(0)
            loss.backward()
            opt.step()
            pending = []


if __name__ == "__main__":
    main()
