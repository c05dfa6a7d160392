"""Gradient caching: embed without a graph, differentiate the embeddings, then replay in chunks."""
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(64)
tower = nn.Sequential(nn.Linear(6, 10), nn.GELU(), nn.Linear(10, 4))
log_t = nn.Parameter(torch.tensor(1.0))
opt = torch.optim.Adam([log_t, *tower.parameters()], 0.01)
w = tower[0].weight.detach().clone()

for step in range(8):
    x = torch.randn(9, 6)
    chunks = torch.cat([x, x + 0.1 * torch.randn_like(x)]).split(6)
    with torch.no_grad():
        reps = torch.cat([tower(c) for c in chunks])
    reps.requires_grad_()
    a, b = F.normalize(reps, dim=1).chunk(2)
    opt.zero_grad()
    F.cross_entropy(a @ b.T * log_t.exp(), torch.arange(9)).backward()
    for c, g in zip(chunks, reps.grad.split(6)):
        tower(c).backward(g)
    opt.step()

assert log_t.item() != 1 and not w.equal(tower[0].weight)
