"""Lookahead: a wrapper pulls the weights back toward slow copies every few steps."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(28)


class Lookahead:
    def __init__(self, inner, every=4, alpha=0.5):
        self.inner, self.every, self.alpha, self.count = inner, every, alpha, 0
        self.fast = [p for group in inner.param_groups for p in group["params"]]
        self.slow = [p.detach().clone() for p in self.fast]

    def zero_grad(self):
        for p in self.fast:
            if p.grad is not None:
                p.grad.detach_()
                p.grad.zero_()

    def step(self):
        self.inner.step()
        self.count += 1
        if self.count % self.every == 0:
            for slow, fast in zip(self.slow, self.fast):
                slow += self.alpha * (fast.data - slow)
                fast.data.copy_(slow)


model = nn.Sequential(nn.Linear(4, 19), nn.Mish(), nn.Linear(19, 2))
optimizer = Lookahead(torch.optim.RAdam(model.parameters(), lr=0.01))
for step in range(14):
    x = torch.randn(15, 4)
    loss = F.smooth_l1_loss(model(x), x[:, :2] * x[:, 2:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
