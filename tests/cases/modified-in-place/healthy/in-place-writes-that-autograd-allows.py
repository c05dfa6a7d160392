"""Slices of a fresh buffer are filled, a linear output is scaled and masked in place, and the loss is summed with +=; nothing overwritten was saved."""

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(123)

branches = nn.ModuleList(nn.Linear(5, 3) for _ in range(3))
head = nn.Linear(9, 4)
opt = torch.optim.SGD([*branches.parameters(), *head.parameters()], lr=0.1)

for step in range(12):
    x = torch.randn(16, 5)
    joined = torch.empty(16, 9)
    for k, branch in enumerate(branches):
        joined[:, 3 * k:3 * k + 3] = branch(x)
    joined.relu_()
    logits = head(joined)
    logits /= 0.7
    logits[:4, 3] = -1e4
    loss = F.cross_entropy(logits, x[:, :3].argmax(1))
    loss += 1e-3 * joined.square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
