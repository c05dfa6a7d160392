"""A missing reading must get no gradient, and the others the right one."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import Verdict, checker, close, gradients


@checker()
def check(masked_mse: Callable[[Tensor, Tensor], Tensor]) -> Verdict:
    prediction = torch.tensor([1.0, 2.0, 3.0, 4.0], requires_grad=True)
    loss = masked_mse(prediction, torch.tensor([0.0, torch.nan, 6.0, torch.nan]))
    if not close(loss, torch.tensor((1 + 3**2) / 2)):
        return Verdict(False, "the value should be the mean over the known readings alone.")
    found = gradients(loss, [prediction])
    if not found.isfinite().all():
        return Verdict(False, "the gradient is NaN where a reading is missing. Mask earlier.")
    if not close(found, torch.tensor([1.0, 0.0, -3.0, 0.0])):
        return Verdict(False, "the gradient is finite but wrong. Is the prediction detached?")
    return Verdict(True, "missing readings get no gradient, and the others get the right one.")
