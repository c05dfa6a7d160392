import torch
import torch.nn.functional as F
from torch import nn
from meters_fixed import Smoothed

torch.manual_seed(2)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def main():
    net, meter = mlp(4, 2), Smoothed()
    opt = torch.optim.SGD(net.parameters(), lr=0.05)
    for x, y in batches(20):
        opt.zero_grad()
        loss = F.mse_loss(net(x), y)
        loss.backward()
        opt.step()
        meter.update(loss)
    print(meter.value)


main()
