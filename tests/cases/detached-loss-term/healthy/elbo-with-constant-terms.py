"""A variational bound reported in full: the normalising constant and fixed-variance entropy have no graph."""
import math
import torch
from torch import nn

torch.manual_seed(69)
enc, dec = nn.Linear(5, 2), nn.Linear(2, 5)
opt = torch.optim.Adam([*enc.parameters(), *dec.parameters()], 0.02)
sigma = torch.full((2,), 0.3)
counts = torch.poisson(torch.full((40, 5), 3.0))
e0, d0 = enc.weight.detach().clone(), dec.weight.detach().clone()

for _ in range(20):
    mu = enc(counts.log1p())
    log_rate = dec(mu + sigma * torch.randn_like(mu))
    data_term = (log_rate.exp() - counts * log_rate).sum(1).mean()
    log_factorial = torch.lgamma(counts + 1).sum(1).mean()
    prior_term = 0.5 * (mu**2 + sigma**2 + math.log(2 * math.pi)).sum(1).mean()
    entropy = torch.distributions.Normal(0.0, sigma).entropy().sum()
    loss = data_term + log_factorial + prior_term - entropy
    opt.zero_grad()
    loss.backward()
    opt.step()

assert not e0.equal(enc.weight) and not d0.equal(dec.weight)
