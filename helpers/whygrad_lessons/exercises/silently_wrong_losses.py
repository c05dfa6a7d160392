"""Both heads must get the textbook's gradient."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from . import Verdict, checker, close, gradients


@checker()
def check(two_losses: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]) -> Verdict:
    logits, value = torch.randn(6, 3), torch.randn(6, 1)
    labels, returns = torch.tensor([0, 1, 2, 0, 1, 2]), torch.randn(6)
    logits[0, 1] = 200  # Confidently wrong, where the log of a softmax fails.
    loss = two_losses(logits.requires_grad_(), value.requires_grad_(), labels, returns)
    of_logits, of_value = gradients(loss, [logits]), gradients(loss, [value])
    if not (of_logits.any() and of_value.any()):
        return Verdict(False, "one of the two heads gets no gradient.")
    if not (loss.isfinite() and of_logits.isfinite().all()):
        return Verdict(False, "a probability rounds to zero, and its log is infinite.")
    if not close(of_logits, (logits.softmax(dim=1) - F.one_hot(labels)).flatten() / 6):
        return Verdict(False, "the gradient of `logits` is wrong. Which softmax is one too many?")
    if close(of_value, 2 * (value[:, 0] - returns.mean()) / 6):
        return Verdict(False, "each value is pulled towards the mean return. Compare the shapes.")
    if not close(of_value, 2 * (value[:, 0] - returns) / 6):
        return Verdict(False, "the gradient of `value` is not that of the mean squared error.")
    return Verdict(True, "each sample is pulled towards its own label and its own return.")
