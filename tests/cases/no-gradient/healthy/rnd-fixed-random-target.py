"""A random target network is never trained, by design."""

import torch
from torch import nn

torch.manual_seed(2)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


class Curiosity(nn.Module):
    def __init__(self):
        super().__init__()
        self.target, self.predictor = mlp(4, 3), mlp(4, 3)

    def forward(self, states):
        return (self.predictor(states) - self.target(states).detach()).square().mean(1)


curiosity = Curiosity()
opt = torch.optim.AdamW(curiosity.predictor.parameters(), lr=0.01)

for x, _ in batches(12):
    novelty = curiosity(x)
    opt.zero_grad()
    loss = novelty.mean()
    loss.backward()
    opt.step()
    bonus = novelty.detach().numpy()
    bonus /= bonus.std() + 1e-8
