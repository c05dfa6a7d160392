"""Activations and gradients cross a wire as arrays."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(2)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


class Server:
    def __init__(self):
        self.net = mlp(5, 2)
        self.opt = Adam(self.net.parameters())

    def handle(self, payload, y):
        received = torch.tensor(payload, requires_grad=True)
        self.opt.zero_grad()
        loss = F.mse_loss(self.net(received), y)
        loss.backward()
        self.opt.step()
        return received.grad.numpy()


client, server = mlp(4, 5), Server()
opt = torch.optim.SGD(client.parameters(), lr=0.05)

for x, y in batches(12):
    smashed = client(x)
    reply = server.handle(smashed.detach().numpy(), y)
    opt.zero_grad()
    smashed.backward(torch.from_numpy(reply))
    opt.step()
