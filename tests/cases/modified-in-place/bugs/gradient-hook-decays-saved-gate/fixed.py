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


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = mlp(4, 6), nn.Linear(6, 2)
        self.register_buffer("gate", torch.ones(6))

    def track(self, grad):
        self.gate.mul_(0.99)

    def forward(self, x):
        out = self.head(self.body(x) * self.gate.clone())
        out.register_hook(self.track)
        return out


net = Gated()
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for x, y in batches(3):
    opt.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
