"""Textual inversion: zero the gradient rows of old tokens in place, and centre the new row's gradient."""
import torch
from torch import nn

torch.manual_seed(67)
NEW = 9
emb = nn.Embedding(10, 6)
frozen_lm = nn.GRU(6, 5, batch_first=True).requires_grad_(False)
opt = torch.optim.Adam(emb.parameters(), 0.05)
orig = emb.weight.detach().clone()
goal = torch.randn(5).tanh()

for _ in range(18):
    prompt = torch.randint(NEW, (4, 3))
    prompt[:, 1] = NEW
    _, h = frozen_lm(emb(prompt))
    (h[0] - goal).square().mean().backward()
    emb.weight.grad.data[:NEW] = 0
    emb.weight.grad[NEW] -= emb.weight.grad[NEW].mean()
    opt.step()
    opt.zero_grad()

assert orig[:NEW].equal(emb.weight[:NEW])
assert not orig[NEW].equal(emb.weight[NEW])
