"""A symmetric self-supervised loss in which each branch is detached once as the other's target."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

backbone = nn.Sequential(nn.Linear(8, 12), nn.LayerNorm(12), nn.ReLU(inplace=True), nn.Linear(12, 6))
predictor = nn.Sequential(nn.Linear(6, 4), nn.GELU(), nn.Linear(4, 6))
opt = torch.optim.SGD([*backbone.parameters(), *predictor.parameters()], lr=0.05)


def agreement(p, z):
    return F.cosine_similarity(p, z.detach()).mean()


for step in range(14):
    x = torch.randn(20, 8)
    z1 = backbone(x + 0.2 * torch.randn_like(x))
    z2 = backbone(x + 0.2 * torch.randn_like(x))
    loss = 1 - 0.5 * agreement(predictor(z1), z2) - 0.5 * agreement(predictor(z2), z1)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
