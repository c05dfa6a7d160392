"""Conflicting task gradients are taken from one retained graph, projected, and written back by hand."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.ModuleDict({
    "trunk": nn.Sequential(nn.Linear(4, 10), nn.Tanh()),
    "depth": nn.Linear(10, 1),
    "label": nn.Linear(10, 2),
})
shared = list(net["trunk"].parameters())
optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)


def project(a, b):
    return a - (a @ b).clamp(max=0) / (b @ b + 1e-12) * b


for step in range(12):
    x = torch.randn(24, 4)
    features = net["trunk"](x)
    losses = [F.mse_loss(net["depth"](features), x[:, :1]), F.cross_entropy(net["label"](features), (x[:, 1] > 0).long())]
    optimizer.zero_grad()
    flat = []
    for index, loss in enumerate(losses):
        net["trunk"].zero_grad()
        loss.backward(retain_graph=index == 0)
        flat.append(torch.cat([p.grad.flatten() for p in shared]))
    merged = project(*flat) + project(*reversed(flat))
    for p, piece in zip(shared, merged.split([p.numel() for p in shared])):
        p.grad = piece.view_as(p).clone()
    optimizer.step()
    print(step, [round(loss.item(), 3) for loss in losses])
