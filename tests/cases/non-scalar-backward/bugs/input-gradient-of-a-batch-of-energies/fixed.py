import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def score(energy_net, points):
    points = points.detach().requires_grad_()
    energy = energy_net(points)
    (slope,) = torch.autograd.grad(energy.sum(), points, create_graph=True)
    return -slope


energy_net = nn.Sequential(nn.Linear(2, 16), nn.Softplus(), nn.Linear(16, 1, bias=False))
optimizer = torch.optim.Adam(energy_net.parameters(), lr=1e-2)
sigma = 0.5

for step in range(5):
    clean = torch.randn(24, 2) + 1
    noise = torch.randn_like(clean)
    loss = F.mse_loss(sigma * score(energy_net, clean + sigma * noise), -noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
