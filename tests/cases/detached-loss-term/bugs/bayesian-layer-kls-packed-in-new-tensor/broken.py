import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal, kl_divergence

torch.manual_seed(0)


class BayesLinear(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.mean = nn.Parameter(0.3 * torch.randn(outputs, inputs))
        self.rho = nn.Parameter(torch.full((outputs, inputs), -3.0))

    def posterior(self):
        return Normal(self.mean, F.softplus(self.rho))

    def forward(self, x):
        return F.linear(x, self.posterior().rsample())


def total_kl(net):
    terms = [
        kl_divergence(layer.posterior(), Normal(0.0, 1.0)).sum()
        for layer in net.modules()
        if isinstance(layer, BayesLinear)
    ]
    return torch.tensor(terms).sum()  # culprit


net = nn.Sequential(BayesLinear(3, 8), nn.Tanh(), BayesLinear(8, 1))
optimizer = torch.optim.Adam(net.parameters(), lr=2e-2)
x = torch.randn(100, 3)
y = x[:, :1].sin()
for step in range(15):
    optimizer.zero_grad()
    likelihood = Normal(net(x), 0.3).log_prob(y).mean()
    complexity = total_kl(net) / len(x)
    (complexity - likelihood).backward()
    optimizer.step()
    print(step, likelihood.item(), complexity.item())
