"""Pseudo-labels come from inference_mode and are cloned outside it; their loss is exactly zero until the model grows confident."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(123)

net = nn.Sequential(nn.Linear(4, 12), nn.ReLU(), nn.Linear(12, 2))
opt = torch.optim.Adam(net.parameters(), lr=0.03)

for step in range(20):
    x, u = torch.randn(12, 4), torch.randn(30, 4)
    with torch.inference_mode():
        confidence, guess = net(u).softmax(1).max(1)
    guess, trusted = guess.clone(), confidence.clone() > 0.85
    labelled = F.cross_entropy(net(x), (x[:, 0] > 0).long())
    noisy = net(u + 0.1 * torch.randn_like(u))
    unlabelled = (F.cross_entropy(noisy, guess, reduction="none") * trusted).mean()
    loss = labelled + unlabelled
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, labelled.item(), int(trusted.sum()))
