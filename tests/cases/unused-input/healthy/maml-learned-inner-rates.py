"""Second-order MAML with learned rates, accumulating one backward per task."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call

torch.manual_seed(22)

net = nn.Sequential(nn.Linear(2, 15), nn.Tanh(), nn.Linear(15, 1))
rates = nn.ParameterList([torch.tensor(0.05) for _ in net.parameters()])
optimizer = torch.optim.Adam([*net.parameters(), *rates], lr=2e-3)


def adapt(x, y):
    fast = dict(net.named_parameters())
    for _ in range(2):
        loss = F.mse_loss(functional_call(net, fast, x), y)
        grads = torch.autograd.grad(loss, list(fast.values()), create_graph=True)
        fast = {k: w - r * g for (k, w), r, g in zip(fast.items(), rates, grads)}
    return fast


for step in range(8):
    optimizer.zero_grad()
    total = 0.0
    for task in range(3):
        x = torch.randn(12, 2)
        y = x @ torch.randn(2, 1)
        loss = F.mse_loss(functional_call(net, adapt(x[:5], y[:5]), x[5:]), y[5:]) / 3
        loss.backward()
        total += loss.item()
    optimizer.step()
    print(step, total)
