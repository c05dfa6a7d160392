import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)


class Denoiser(nn.Module):
    def __init__(self, d=8):
        super().__init__()
        self.time = nn.Sequential(nn.Linear(1, d), nn.SiLU())
        self.stem = nn.Linear(2, d)
        self.blocks = nn.ModuleList(nn.Linear(d, d) for _ in range(3))
        self.out = nn.Linear(d, 2)

    def forward(self, x, t):
        cond = self.time(t)
        h = self.stem(x)
        for block in self.blocks:
            def run(h, block=block):
                return h + F.silu(block(h + cond))
            h = checkpoint(run, h, use_reentrant=False)
        return self.out(h)


model = Denoiser()
opt = torch.optim.AdamW(model.parameters(), lr=3e-3)
for step in range(4):
    x, noise, t = torch.randn(16, 2), torch.randn(16, 2), torch.rand(16, 1)
    loss = F.mse_loss(model(x + t * noise, t), noise)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
