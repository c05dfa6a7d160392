import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(24)


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return grad * s * (1 + x * (1 - s))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(4, 4, 3, padding=1)
        self.second = nn.Conv1d(4, 4, 3, padding=1)

    def forward(self, x):
        h = self.first(x)
        h += x
        update = self.second(Swish.apply(h))
        update.mul_(0.2)
        h.add_(update)  # culprit
        return h


denoiser = nn.Sequential(nn.Conv1d(1, 4, 1), Block(), nn.Conv1d(4, 1, 1))
optimizer = torch.optim.AdamW(denoiser.parameters(), lr=2e-3)
for step in range(3):
    clean = torch.randn(5, 1, 17).cumsum(2)
    loss = F.l1_loss(denoiser(clean + torch.randn_like(clean)), clean)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
