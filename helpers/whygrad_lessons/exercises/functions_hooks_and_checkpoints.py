"""The Function's value and both of its gradients must be those of `torch.lerp`."""

import torch

from . import Verdict, checker, close, gradients


@checker(
    {
        "incorrect number": "return one result for each of the three arguments of `forward`.",
        "was not a Variable": "`share` is a plain number, so its gradient must be None.",
        "invalid gradient": "each gradient must have the shape of its input.",
    }
)
def check(blend: type[torch.autograd.Function]) -> Verdict:
    for share in (0.25, 0.9):
        old, new = (torch.randn(2, 3, requires_grad=True) for _ in range(2))
        found, expected = blend.apply(old, new, share), torch.lerp(old, new, share)
        if not close(found, expected):
            return Verdict(False, "`forward` was right. Change only `backward`.")
        found, expected = found.square().sum(), expected.square().sum()
        if close(gradients(found, [old, new]), gradients(expected, [new, old])):
            return Verdict(False, "it runs, but `old` and `new` get each other's gradient.")
        for name, tensor in {"old": old, "new": new}.items():
            if not close(gradients(found, [tensor]), gradients(expected, [tensor])):
                return Verdict(False, f"the gradient of `{name}` is wrong or missing.")
    return Verdict(True, "both gradients are those of `torch.lerp`.")
