"""Between updates, eight throwaway backward passes measure the gradient noise."""
import torch
from torch import nn

torch.manual_seed(42)
net = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
opt = torch.optim.Adam(net.parameters(), 0.02)
w = net[0].weight.detach().clone()


def fresh_gradient(n):
    x = torch.randn(n, 4)
    opt.zero_grad()
    (net(x)[:, 0] - x[:, 0].abs()).square().mean().backward()
    return torch.cat([p.grad.flatten() for p in net.parameters()])


for step in range(4):
    probes = torch.stack([fresh_gradient(4) for _ in range(8)])
    noise_scale = 4 * probes.var(0).sum() / probes.mean(0).square().sum()
    fresh_gradient(int(noise_scale.clamp(8, 64)))
    opt.step()

assert not w.equal(net[0].weight)
