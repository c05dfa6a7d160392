"""Only a latent code is fitted, through a fixed decoder left unfrozen."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(2)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def invert(decoder, target):
    latent = torch.zeros(len(target), 3, requires_grad=True)
    opt = Adam([latent], lr=0.1)
    for _ in range(10):
        opt.zero_grad()
        loss = F.mse_loss(decoder(latent), target) + 1e-3 * latent.square().mean()
        loss.backward()
        opt.step()
    return latent.detach()


decoder = mlp(3, 4)
opt = torch.optim.Adam(decoder.parameters(), lr=0.01)

for x, _ in batches(8):
    opt.zero_grad()
    loss = F.mse_loss(decoder(x[:, :3]), x)
    loss.backward()
    opt.step()
decoder.eval()
print(invert(decoder, torch.randn(2, 4)))
