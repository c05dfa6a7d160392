"""The loss reports the error rate but carries the gradient of cross-entropy."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(6)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


def error_rate(logits, labels):
    hard = (logits.argmax(1) != labels).float().mean()
    soft = F.cross_entropy(logits, labels)
    return hard + soft - soft.detach()


def main():
    net = mlp(4, 2)
    opt = torch.optim.Adam(net.parameters(), lr=0.01)
    for x, y in batches(12):
        opt.zero_grad()
        loss = error_rate(net(x), y.argmax(1))
        loss.backward()
        opt.step()
        print(f"error {loss:.2f}")


if __name__ == "__main__":
    main()
