"""The model must train under plain DDP, with the gradients that it should have."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..ranks import on_two_ranks
from . import Verdict, checker, close, gradients


@checker(
    {
        "ready twice": "a weight is marked as ready twice. How is `block` called?",
        "finished reduction": "DDP waits for a gradient that never comes. Whose is it?",
    }
)
def check(model_class: Callable[[], nn.Module]) -> Verdict:
    model, x = model_class(), torch.randn(8, 4)
    output, expected = model(x), model.head(model.block(model.block(model.stem(x))))
    if not close(output, expected):
        return Verdict(False, "the model must still apply `stem`, `block` twice, and `head`.")
    output.square().mean().backward()
    for name in ("stem", "block", "head"):
        weight = model.get_submodule(name).weight
        if weight.grad is None:
            return Verdict(False, f"`{name}` must still train.")
        if not close(weight.grad.flatten(), gradients(expected.square().mean(), [weight])):
            return Verdict(False, f"part of the gradient of `{name}` is missing. Is there a cut?")

    def iterate() -> None:
        model = DistributedDataParallel(model_class())
        for _ in range(3):
            model(torch.randn(8, 4)).square().mean().backward()

    on_two_ranks(iterate)
    return Verdict(True, "each parameter that DDP waits for gets one gradient in each iteration.")
