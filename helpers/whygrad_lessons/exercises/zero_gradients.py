"""The values must be `clamp`'s, and a pixel outside must be pulled back in."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import Verdict, checker, close, gradients


@checker({"leaf Variable": "do not write into `values`; return a new tensor."})
def check(to_pixels: Callable[[Tensor], Tensor]) -> Verdict:
    values = torch.tensor([0.25, 0.75, -3.0, -0.5, 1.5, 4.0], requires_grad=True)
    expected = values.detach().clamp(0, 1)
    pixels = to_pixels(values)
    if not close(pixels, expected):
        return Verdict(False, "the values should be exactly those of `clamp(0, 1)`.")
    found, pull = gradients((pixels - 0.5).square().sum(), [values]), 2 * (expected - 0.5)
    if not close(found[:2], pull[:2]):
        return Verdict(False, "between 0 and 1 the slope should still be 1.")
    if not found[2:].all():
        return Verdict(False, "a pixel outside the limits gets a gradient of zero.")
    if not (found * pull > 0).all():
        return Verdict(False, "a pixel outside the limits is pushed further out.")
    return Verdict(True, "the values are clamped, and a stray pixel is pulled back in.")
