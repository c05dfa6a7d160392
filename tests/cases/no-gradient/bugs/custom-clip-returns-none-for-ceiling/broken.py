import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(42)


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, ceiling):
        ctx.save_for_backward(x, ceiling)
        return torch.minimum(x.relu(), ceiling)

    @staticmethod
    def backward(ctx, grad):  # culprit
        x, ceiling = ctx.saved_tensors
        inside = (x > 0) & (x < ceiling)
        return grad * inside, None  # culprit


class LearnedClip(nn.Module):
    def __init__(self):
        super().__init__()
        self.ceiling = nn.Parameter(torch.tensor(0.5))

    def forward(self, x):
        return Clip.apply(x, self.ceiling)  # culprit


net = nn.Sequential(nn.Linear(4, 12), LearnedClip(), nn.Linear(12, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(12):
    x = torch.randn(32, 4)
    loss = F.mse_loss(net(x), x.sum(1, keepdim=True))
    opt.zero_grad()
    loss.backward()
    opt.step()
print("ceiling", net[1].ceiling.item(), "loss", loss.item())
