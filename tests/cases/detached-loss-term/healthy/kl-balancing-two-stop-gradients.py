"""Each side of a divergence is detached once, with free bits."""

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


nets = nn.ModuleDict(dict(prior=mlp(2, 3), posterior=mlp(4, 3), decoder=mlp(3, 2)))
opt = torch.optim.Adam(nets.parameters(), lr=0.01)


def kl(p, q):
    return (p.exp() * (p - q)).sum(1).mean()


for x, y in batches(12):
    post, prior = nets["posterior"](x).log_softmax(1), nets["prior"](x[:, :2]).log_softmax(1)
    hard = F.one_hot(post.argmax(1), 3) + post.exp() - post.exp().detach()
    dynamics = kl(post.detach(), prior)
    representation = kl(post, prior.detach()).clamp(min=1.0)
    opt.zero_grad()
    loss = F.mse_loss(nets["decoder"](hard), y) + 0.5 * dynamics + 0.1 * representation
    loss.backward()
    opt.step()
