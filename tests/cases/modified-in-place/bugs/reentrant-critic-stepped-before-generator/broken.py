import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import SGD
from torch.utils.checkpoint import checkpoint

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


gen, critic = mlp(4, 2), mlp(2, 1)
opt_g, opt_c = SGD(gen.parameters(), lr=0.1), SGD(critic.parameters(), lr=0.1)

for z, real in batches(10):
    fake = gen(z)
    score = checkpoint(critic, fake, use_reentrant=True)
    opt_c.zero_grad()
    (F.softplus(critic(fake.detach())) + F.softplus(-critic(real))).mean().backward()
    opt_c.step()  # culprit
    opt_g.zero_grad()
    loss = F.softplus(-score).mean()
    loss.backward()
    opt_g.step()
