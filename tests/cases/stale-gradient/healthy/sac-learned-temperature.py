"""SAC: the actor's loss fills the critics' gradients, which are cleared before their next use."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(30)


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 13), nn.ReLU(True), nn.Linear(13, outputs))


def act(obs):
    mean, log_std = actor(obs).chunk(2, 1)
    dist = torch.distributions.Normal(mean, log_std.clamp(-4, 1).exp())
    raw = dist.rsample()
    logp = dist.log_prob(raw)
    logp -= torch.log(1 - raw.tanh().square() + 1e-6)
    return raw.tanh(), logp.sum(1, keepdim=True)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


actor, critics = mlp(5, 6), nn.ModuleList([mlp(8, 1), mlp(8, 1)])
targets = copy.deepcopy(critics)
log_alpha = torch.zeros(1, requires_grad=True)
actor_opt = torch.optim.Adam(actor.parameters(), lr=1e-3)
critic_opt = torch.optim.Adam(critics.parameters(), lr=1e-3)
alpha_opt = torch.optim.Adam([log_alpha], lr=1e-3)

for step in range(10):
    obs, taken, reward, nxt = torch.randn(11, 5), torch.rand(11, 3), torch.randn(11, 1), torch.randn(11, 5)
    alpha = log_alpha.exp().item()
    with torch.no_grad():
        a, logp = act(nxt)
        backup = reward + 0.98 * (torch.min(*[q(torch.cat([nxt, a], 1)) for q in targets]) - alpha * logp)
    descend(critic_opt, sum(F.mse_loss(q(torch.cat([obs, taken], 1)), backup) for q in critics))
    a, logp = act(obs)
    descend(actor_opt, (alpha * logp - torch.min(*[q(torch.cat([obs, a], 1)) for q in critics])).mean())
    descend(alpha_opt, -(log_alpha * (logp - 3).detach()).mean())
    for slow, fast in zip(targets.parameters(), critics.parameters()):
        slow.data.copy_(0.99 * slow.data + 0.01 * fast.data)
