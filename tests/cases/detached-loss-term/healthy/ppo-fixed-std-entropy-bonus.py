"""The entropy of a fixed-variance policy is a harmless constant."""

import torch
from torch import nn

torch.manual_seed(6)


def mlp(n_in, n_out):
    layers = [nn.Linear(n_in, 10), nn.SiLU()]
    layers.append(nn.Linear(10, n_out))
    return nn.Sequential(*layers)


def batches(count, size=16):
    inputs = torch.randn(count * size, 4)
    targets = inputs[:, :2] * inputs[:, 2:].tanh()
    return list(zip(inputs.split(size), targets.split(size)))


policy = mlp(4, 2)
opt = torch.optim.SGD(policy.parameters(), lr=0.05)


def distribution(states):
    return torch.distributions.Normal(policy(states), 0.5)


for s, goal in batches(4):
    old = distribution(s)
    action = old.sample()
    old_logp = old.log_prob(action).sum(1).detach()
    reward = -(action - goal).square().sum(1)
    advantage = reward - reward.mean()
    for epoch in range(3):
        dist = distribution(s)
        ratio = (dist.log_prob(action).sum(1) - old_logp).exp()
        gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        opt.zero_grad()
        loss = -gain.mean() - 0.01 * dist.entropy().mean()
        loss.backward()
        opt.step()
