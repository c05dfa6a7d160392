"""A guarded division and -inf attention masks: the forward pass meets zeros and infinities, and every gradient is finite."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def sinc(x):
    small = x.abs() < 1e-4
    safe = torch.where(small, torch.ones_like(x), x)
    return torch.where(small, 1 - x * x / 6, safe.sin() / safe)


cutoff = nn.Parameter(torch.tensor(0.7))
query = nn.Linear(1, 1, bias=False)
opt = torch.optim.Adam([cutoff, query.weight], lr=0.02)
taps = torch.arange(-4.0, 5.0)
hidden = torch.ones(9, 9, dtype=torch.bool).triu(1)

for step in range(12):
    kernel = sinc(cutoff * taps)[:, None]
    scores = (query(kernel) @ kernel.T).masked_fill(hidden, float("-inf"))
    out = kernel + 0.1 * scores.softmax(1) @ kernel
    loss = F.mse_loss(out[:, 0], sinc(1.1 * taps))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
