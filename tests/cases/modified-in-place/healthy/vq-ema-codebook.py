"""Vector quantisation with an EMA codebook, updated through .data during the forward pass."""
import torch
import torch.nn.functional as F
from torch import nn


class Quantizer(nn.Module):
    def __init__(self, k, d):
        super().__init__()
        self.register_buffer("book", torch.randn(k, d))

    def forward(self, z):
        idx = torch.cdist(z, self.book).argmin(1)
        zq = self.book[idx]
        hot = F.one_hot(idx, len(self.book)).float()
        means = (hot.T @ z.detach() + self.book) / (hot.sum(0)[:, None] + 1)
        self.book.data.lerp_(means, 0.1)
        return z + (zq - z).detach(), F.mse_loss(z, zq)


torch.manual_seed(63)
enc, vq, dec = nn.Linear(6, 2), Quantizer(5, 2), nn.Linear(2, 6)
tracked = [enc.weight, vq.book, dec.weight]
old = [t.detach().clone() for t in tracked]
opt = torch.optim.Adam([*enc.parameters(), *dec.parameters()], 0.01)
for x in torch.randn(20, 24, 6):
    z, commit = vq(enc(x))
    opt.zero_grad()
    (F.mse_loss(dec(z), x) + 0.25 * commit).backward()
    opt.step()
assert not any(map(torch.equal, old, tracked))
