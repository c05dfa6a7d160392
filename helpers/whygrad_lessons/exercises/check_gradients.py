"""Both gradients of RMSNorm must be those of PyTorch's own."""

import torch
import torch.nn.functional as F

from . import Verdict, checker, close, gradients


@checker()
def check(function: type[torch.autograd.Function]) -> Verdict:
    x, gain = (torch.randn(*shape, requires_grad=True) for shape in [(5, 8), (8,)])
    found, expected = function.apply(x, gain), F.rms_norm(x, [8], gain, eps=1e-6)
    if not close(found, expected):
        return Verdict(False, "the forward pass was right; change only the backward.")
    incoming = torch.randn(5, 8)
    x_is_right, gain_is_right = (
        close(*(gradients((output * incoming).sum(), [leaf]) for output in (found, expected)))
        for leaf in (x, gain)
    )
    if x_is_right and gain_is_right:
        return Verdict(True, "both gradients match those of PyTorch's own RMSNorm.")
    if x_is_right:
        return Verdict(False, "`x` is right and `gain` is not. Every row adds to its gradient.")
    if gain_is_right:
        return Verdict(False, "`gain` is right and `x` is not. Does the gain scale both terms?")
    return Verdict(False, "both gradients are wrong. Ask check_gradients how.")
