"""Minimum-image distances in a periodic box: round() has zero slope, which is the right derivative."""
import torch

torch.manual_seed(49)
BOX = 3.0
pos = (torch.rand(7, 2) * BOX).requires_grad_()
opt = torch.optim.SGD([pos], lr=0.05)
i, j = torch.triu_indices(7, 7, 1)

energies = []
for _ in range(25):
    d = pos[i] - pos[j]
    d = d - BOX * torch.round(d / BOX)
    energy = torch.exp(-d.square().sum(1)).sum()
    opt.zero_grad()
    energy.backward()
    opt.step()
    pos.data %= BOX
    energies.append(energy.item())

assert energies[-1] < energies[0]
