"""Averaged weights are swapped in through .data for validation, then swapped back."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Average:
    def __init__(self, model):
        self.params = list(model.parameters())
        self.shadow = [p.detach().clone() for p in self.params]

    def update(self):
        for s, p in zip(self.shadow, self.params):
            s.lerp_(p.detach(), 0.1)

    def swap(self):
        for i, p in enumerate(self.params):
            p.data, self.shadow[i] = self.shadow[i], p.data


denoiser = nn.Sequential(nn.Linear(4, 17), nn.SiLU(), nn.Linear(17, 3))
optimizer = torch.optim.AdamW(denoiser.parameters(), lr=3e-3, fused=True)
average = Average(denoiser)


def diffusion_loss():
    clean, noise, t = torch.rand(16, 3), torch.randn(16, 3), torch.rand(16, 1)
    return F.mse_loss(denoiser(torch.cat([(1 - t).sqrt() * clean + t.sqrt() * noise, t], 1)), noise)


for step in range(15):
    diffusion_loss().backward()
    optimizer.step()
    optimizer.zero_grad()
    average.update()
    if step % 5 == 4:
        average.swap()
        print(step, diffusion_loss().item())
        average.swap()
