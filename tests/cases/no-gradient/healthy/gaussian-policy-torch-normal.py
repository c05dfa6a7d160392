"""Score-function policy gradient with torch.normal and a hand-written log density."""
import torch
from torch import nn

torch.manual_seed(43)
mean_net = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
log_std = nn.Parameter(torch.zeros(2))
opt = torch.optim.Adam([*mean_net.parameters(), log_std], 0.02)
w = mean_net[0].weight.detach().clone()

for episode in range(20):
    obs = torch.randn(32, 3)
    mu, std = mean_net(obs), log_std.exp().expand(32, 2)
    action = torch.normal(mu, std).detach()
    reward = -(action - obs[:, :2]).square().sum(1)
    logp = (-0.5 * ((action - mu) / std) ** 2 - log_std).sum(1)
    opt.zero_grad()
    (-(reward - reward.mean()) * logp).mean().backward()
    opt.step()

assert log_std.abs().min() > 0 and not w.equal(mean_net[0].weight)
