"""LayerDrop over checkpointed blocks whose gates start at zero, so their first gradients are zero."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(49)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 12), nn.GELU(), nn.Linear(12, 6))
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        keep = x.new_empty(len(x), 1).bernoulli_(0.8).div_(0.8)
        return x + self.gate * keep * self.mlp(x)


stem, head = nn.Linear(4, 6), nn.Linear(6, 2)
blocks = nn.ModuleList(Gated() for _ in range(4))
optimizer = torch.optim.AdamW(nn.ModuleList([stem, blocks, head]).parameters(), lr=0.01)

for step in range(18):
    x = torch.randn(15, 4)
    h = stem(x)
    for block in blocks:
        if torch.rand(()) > 0.3:
            h = checkpoint(block, h, use_reentrant=False)
    loss = F.mse_loss(head(h), x[:, :2].square())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
