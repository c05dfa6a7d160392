import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)


class MaskedStack(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.stem = nn.Linear(4, width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.head = nn.Linear(width, 1)

    def run_block(self, block, x, keep):
        return x + torch.tanh(block(x)) * keep

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            keep = torch.empty(x.shape[1]).bernoulli_(0.7)
            x = checkpoint(self.run_block, block, x, keep, use_reentrant=True)
        return self.head(x)


model = MaskedStack(10, 3)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
for step in range(10):
    x = torch.randn(16, 4)
    loss = F.mse_loss(model(x), x[:, :1] * x[:, 1:2])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
