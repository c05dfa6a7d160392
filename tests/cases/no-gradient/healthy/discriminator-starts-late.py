"""The adversarial term has weight zero during warm-up."""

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


gen, disc = mlp(4, 2), mlp(2, 1)
opt_g, opt_d = Adam(gen.parameters()), Adam(disc.parameters())

for step, (x, y) in enumerate(batches(16)):
    factor = 0.0 if step < 9 else 1.0
    fake = gen(x)
    fit, fool = F.l1_loss(fake, y), -disc(fake).mean()
    norms = [torch.autograd.grad(t, gen[-1].weight, retain_graph=True)[0].norm() for t in (fit, fool)]
    weight = (norms[0] / (norms[1] + 1e-4)).clamp(0, 10).detach()
    opt_g.zero_grad()
    loss = fit + factor * weight * fool
    loss.backward()
    opt_g.step()
    opt_d.zero_grad()
    loss = factor * (F.softplus(-disc(y)) + F.softplus(disc(fake.detach()))).mean()
    loss.backward()
    opt_d.step()
