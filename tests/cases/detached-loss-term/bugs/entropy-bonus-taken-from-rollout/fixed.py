from dataclasses import dataclass

import torch
from torch import nn
from torch.distributions import Categorical

torch.manual_seed(0)


@dataclass
class Rollout:
    states: torch.Tensor
    actions: torch.Tensor
    log_prob: torch.Tensor
    entropy: torch.Tensor
    advantage: torch.Tensor


@torch.no_grad()
def collect(policy):
    states = torch.randn(40, 4)
    dist = Categorical(logits=policy(states))
    actions = dist.sample()
    reward = (actions == states[:, :3].argmax(1)).float()
    return Rollout(states, actions, dist.log_prob(actions), dist.entropy(), reward - reward.mean())


policy = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 3))
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2)

for iteration in range(4):
    rollout = collect(policy)
    for epoch in range(3):
        dist = Categorical(logits=policy(rollout.states))
        ratio = (dist.log_prob(rollout.actions) - rollout.log_prob).exp()
        surrogate = torch.min(ratio * rollout.advantage, ratio.clamp(0.8, 1.2) * rollout.advantage)
        bonus = dist.entropy().mean()
        loss = -surrogate.mean() - 0.05 * bonus
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(iteration, loss.item(), "entropy at collection", rollout.entropy.mean().item())
