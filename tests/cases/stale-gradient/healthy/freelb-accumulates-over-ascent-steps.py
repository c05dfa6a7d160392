"""FreeLB: the weights' gradients from every ascent step are meant to add up."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(20)

embed = nn.Embedding(27, 7)
classify = nn.Sequential(nn.Flatten(), nn.Linear(35, 10), nn.Tanh(), nn.Linear(10, 2))
optimizer = torch.optim.AdamW([*embed.parameters(), *classify.parameters()], lr=5e-3)
ascent_steps = 3

for step in range(9):
    tokens = torch.randint(27, (8, 5))
    labels = tokens[:, 0] % 2
    delta = torch.empty(8, 5, 7).uniform_(-0.01, 0.01)
    total = 0.0
    for _ in range(ascent_steps):
        delta.requires_grad_()
        loss = F.cross_entropy(classify(embed(tokens) + delta), labels) / ascent_steps
        loss.backward()
        total += loss.item()
        direction = F.normalize(delta.grad.flatten(1)).view_as(delta)
        delta = (delta + 0.05 * direction).detach().renorm(2, 0, 0.1)
    optimizer.step()
    optimizer.zero_grad()
    print(step, total)
