import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(3, 16), nn.Tanh())
        self.density = nn.Linear(16, 1)
        self.colour = nn.Linear(16, 3)

    def forward(self, points):
        hidden = self.trunk(points)
        return F.softplus(self.density(hidden))[..., 0], self.colour(hidden).sigmoid()


def render(field, directions):
    depths = torch.linspace(0.5, 2.0, 6)
    intervals = F.pad(depths.diff(), (0, 1), value=float("inf"))  # culprit
    sigma, rgb = field(directions[:, None] * depths[:, None])
    alpha = 1 - torch.exp(-sigma * intervals)  # culprit
    visible = torch.cumprod(F.pad(1 - alpha[:, :-1], (1, 0), value=1.0), 1)
    return ((alpha * visible)[..., None] * rgb).sum(1)


field = Field()
optimizer = torch.optim.Adam(field.parameters(), lr=1e-2)
scaler = torch.amp.GradScaler("cpu")
for step in range(20):
    directions = F.normalize(torch.randn(24, 3))
    loss = F.mse_loss(render(field, directions), directions.abs())
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print(step, f"psnr {-10 * loss.detach().log10():.2f}")
