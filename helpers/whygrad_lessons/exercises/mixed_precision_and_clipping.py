"""Each step must apply the batches' mean gradient, unscaled and then clipped."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn

from . import Verdict, checker, gradients


@checker(
    {
        "already been called": "unscale once, after the last backward pass, and end in `update()`.",
        "after step": "unscale and clip before the step, and end in `update()`.",
        "FP16 gradients": "leave the weights in float32.",
    }
)
def check(train_step: Callable[..., object]) -> Verdict:
    model = nn.Linear(3, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    # The scale changes at every step, and the last gradient is too small to need clipping.
    scaler = torch.amp.GradScaler("cpu", init_scale=128, growth_interval=1)
    for error in (8.0, 4.0, 0.2):
        inputs, start = torch.randn(3, 4, 3), model.weight.detach().clone()
        targets = inputs @ start.T + error * torch.randn(3, 4, 1)
        mean = gradients(F.mse_loss(model(inputs), targets), model.parameters())
        right = mean / mean.norm().clamp(min=1)
        train_step(model, optimizer, scaler, list(zip(inputs, targets, strict=True)))
        step = (start - model.weight.detach()).flatten()
        if not step.any():
            return Verdict(False, "the weights did not move at all.")
        if step.norm() < 0.02 * right.norm():
            return Verdict(
                False, "the step is tiny: it was clipped while scaled, and then divided."
            )
        if step.norm() > 1.01:
            return Verdict(False, "the step is too long. Clip to 1, after backward and before it.")
        if not torch.allclose(step, right, atol=0.01):
            return Verdict(
                False, "the step is not the clipped mean. Clip once, the whole gradient."
            )
    if scaler.get_scale() == 128:
        return Verdict(False, "without the scaler, small gradients would round to zero.")
    return Verdict(True, "the same steps as in float32, at any scale.")
