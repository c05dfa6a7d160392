import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(6, 4)
        self.experts = nn.ModuleList(nn.Linear(6, 2) for _ in range(4))

    def forward(self, x):
        gates, chosen = self.router(x).softmax(1).topk(2, dim=1)
        outputs = torch.stack([expert(x) for expert in self.experts], dim=1)
        picked = outputs.gather(1, chosen[..., None].expand(-1, -1, 2))
        return (gates[..., None] * picked).sum(1)


model = Mixture()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for step in range(10):
    x = torch.randn(32, 6)
    loss = F.mse_loss(model(x), x[:, :2].abs())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
