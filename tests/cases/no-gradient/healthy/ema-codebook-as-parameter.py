"""A codebook is moved by averages and never by gradients."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(4)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


class Quantiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.codes = nn.Embedding(5, 3)

    def forward(self, z):
        index = torch.cdist(z, self.codes.weight).argmin(1)
        chosen = self.codes(index).detach()
        self.codes.weight.data.index_add_(0, index, 0.02 * (z.data - chosen))
        return z + (chosen - z).detach(), F.mse_loss(z, chosen)


enc, vq, dec = mlp(4, 3), Quantiser(), mlp(3, 4)
opt = Adam([*enc.parameters(), *dec.parameters()])

for x, _ in batches(12):
    code, commitment = vq(enc(x))
    opt.zero_grad()
    loss = F.mse_loss(dec(code), x) + 0.25 * commitment
    loss.backward()
    opt.step()
