"""A length curriculum starts with single tokens, where the softmax has one entry."""
import torch
from torch import nn


class Attn(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(d, d, bias=False) for _ in range(3))

    def forward(self, x):
        scores = self.q(x) @ self.k(x).mT / x.size(-1) ** 0.5
        return scores.softmax(-1) @ self.v(x)


torch.manual_seed(45)
attn = Attn(4)
old = [p.detach().clone() for p in attn.parameters()]
opt = torch.optim.Adam(attn.parameters(), 0.01)
for length in [1] * 8 + [2] * 8 + [4] * 8:
    x = torch.randn(8, length, 4)
    loss = (attn(x) - x).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
assert not any(map(torch.equal, old, attn.parameters()))
