"""Quantisation-aware training: step sizes are unused during float warm-up, calibrated through .data, then learned."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class RoundThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, grad):
        return grad


class QuantLinear(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.step_size = nn.Parameter(torch.ones(()))
        self.enabled = False

    def calibrate(self):
        self.step_size.data.copy_(2 * self.weight.data.abs().mean() / 7**0.5)
        self.enabled = True

    def forward(self, x):
        if not self.enabled:
            return super().forward(x)
        damped = 0.1 * self.step_size
        size = (self.step_size - damped).detach() + damped
        return F.linear(x, RoundThrough.apply((self.weight / size).clamp(-8, 7)) * size, self.bias)


net = nn.Sequential(QuantLinear(6, 10), nn.ReLU(), QuantLinear(10, 3))
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(20):
    if step == 8:
        net[0].calibrate()
        net[2].calibrate()
    x = torch.randn(32, 6)
    loss = F.cross_entropy(net(x), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
