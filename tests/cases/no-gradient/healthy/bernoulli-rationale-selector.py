"""A selector samples a hard feature mask and learns by REINFORCE; the predictor learns by backprop."""
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(44)
selector, predictor = nn.Linear(6, 6), nn.Linear(6, 2)
both = nn.ModuleList([selector, predictor])
old = [p.detach().clone() for p in both.parameters()]
opt = torch.optim.Adam(both.parameters(), 0.03)

for _ in range(20):
    x = torch.randn(32, 6)
    keep = selector(x).sigmoid()
    mask = torch.bernoulli(keep)
    nll = F.cross_entropy(predictor(x * mask), (x[:, 2] > 0).long(), reduction="none")
    cost = (nll + 0.05 * mask.sum(1)).detach()
    logq = -F.binary_cross_entropy(keep, mask.detach(), reduction="none").sum(1)
    opt.zero_grad()
    (nll + (cost - cost.mean()) * logq).mean().backward()
    opt.step()

assert not any(map(torch.equal, old, both.parameters()))
