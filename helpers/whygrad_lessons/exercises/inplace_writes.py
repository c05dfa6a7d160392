"""The gradient must flow through every step of the trajectory."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from . import Verdict, checker, close, gradients


@checker({"inplace operation": "`dynamics` saves a row, and a write to any row counts against it."})
def check(rollout: Callable[[nn.Module, Tensor, int], Tensor]) -> Verdict:
    dynamics, start = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), torch.randn(2, 3)
    expected = torch.stack([nn.Sequential(*[dynamics] * steps)(start) for steps in range(5)])
    states = rollout(dynamics, start, 4)
    if not close(states, expected):
        return Verdict(False, "return the start and every later state, stacked in order.")
    found = gradients(states.sum(), dynamics.parameters())
    if not found.any():
        return Verdict(False, "no gradient reaches `dynamics`. Autograd must record the writes.")
    if not close(found, gradients(expected.sum(), dynamics.parameters())):
        return Verdict(False, "it runs, but the gradient stops at each step. What cuts it there?")
    return Verdict(True, "the same trajectory, and the gradient flows through every step.")
