"""Score distillation: a frozen prior gives a gradient under no_grad, injected through a detached target."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class GaussianPrior(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode = nn.Parameter(torch.linspace(0.1, 0.9, 12), requires_grad=False)

    def forward(self, noisy, sigma):
        return sigma * (noisy - self.mode) / (sigma**2 + 0.01)


prior = GaussianPrior().eval()
texture = torch.zeros(12, requires_grad=True)
optimizer = torch.optim.Adam([texture], lr=0.1)

for step in range(20):
    image = texture.sigmoid()
    with torch.no_grad():
        sigma, noise = 0.1 + torch.rand(()), torch.randn(12)
        direction = torch.nan_to_num(prior(image + sigma * noise, sigma) - noise)
    target = (image - direction).detach()
    loss = 0.5 * F.mse_loss(image, target, reduction="sum") + 0.01 * image.diff().square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, direction.norm().item())
