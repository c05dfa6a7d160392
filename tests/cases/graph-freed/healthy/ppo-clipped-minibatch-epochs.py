"""PPO: old log-probabilities and advantages are constants reused over several epochs."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(42)


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(6, 14), nn.Tanh())
        self.mean, self.value = nn.Linear(14, 2), nn.Linear(14, 1)
        self.log_std = nn.Parameter(torch.zeros(2))

    def forward(self, obs):
        h = self.trunk(obs)
        return torch.distributions.Normal(self.mean(h), self.log_std.exp()), self.value(h)[:, 0]


agent = Agent()
optimizer = torch.optim.Adam(agent.parameters(), lr=3e-3, eps=1e-5)
for update in range(3):
    obs = torch.randn(24, 6)
    dist, old_value = agent(obs)
    action = dist.sample()
    old_logp, old_value = dist.log_prob(action).sum(1).detach(), old_value.detach()
    returns = -(action - obs[:, :2]).square().sum(1)
    advantage = returns - old_value
    advantage.sub_(advantage.mean()).div_(advantage.std() + 1e-8)
    for epoch in range(2):
        for i in torch.randperm(24).split(8):
            dist, value = agent(obs[i])
            ratio = (dist.log_prob(action[i]).sum(1) - old_logp[i]).exp()
            gain = torch.min(ratio * advantage[i], ratio.clamp(0.8, 1.2) * advantage[i])
            loss = -gain.mean() + 0.5 * F.mse_loss(value, returns[i]) - 0.01 * dist.entropy().mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()
