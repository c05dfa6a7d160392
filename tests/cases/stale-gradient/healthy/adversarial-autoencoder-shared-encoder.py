"""The encoder belongs to two optimizers."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Adam

torch.manual_seed(3)


def mlp(n_in, n_out, width=8):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


enc, dec, judge = mlp(4, 2), mlp(2, 4), mlp(2, 1)
opt_ae = Adam([*enc.parameters(), *dec.parameters()])
opt_enc, opt_judge = Adam(enc.parameters(), lr=1e-4), Adam(judge.parameters())


def finish(loss, opt):
    loss.backward()
    opt.step()
    for module in (enc, dec, judge):
        module.zero_grad()


for x, _ in batches(10):
    finish(F.mse_loss(dec(enc(x)), x), opt_ae)
    finish((F.softplus(judge(enc(x))) + F.softplus(-judge(torch.randn(16, 2)))).mean(), opt_judge)
    finish(F.softplus(-judge(enc(x))).mean(), opt_enc)
