"""Weights are fresh leaves at every step."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)


def batches(count, size=16):
    for _ in range(count):
        inputs = torch.randn(size, 4)
        yield inputs, torch.sin(inputs[:, :2]) + 0.3 * inputs[:, 2:]


def forward(weights, x):
    return torch.tanh(x @ weights["first"]) @ weights["second"]


def update(weights, loss):
    loss.backward()
    return {k: (w - 0.1 * w.grad).detach().requires_grad_() for k, w in weights.items()}


weights = {"first": torch.randn(4, 6, requires_grad=True), "second": torch.zeros(6, 2, requires_grad=True)}

for x, y in batches(14):
    weights = update(weights, F.mse_loss(forward(weights, x), y))
