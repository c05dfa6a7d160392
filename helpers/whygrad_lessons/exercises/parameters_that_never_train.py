"""Every part must be among `parameters()`, and get its gradient."""

from collections.abc import Callable

import torch
from torch import nn

from . import Verdict, checker, close, gradients


@checker()
def check(two_heads: Callable[[], nn.Module]) -> Verdict:
    model, x = two_heads(), torch.randn(8, 2)
    heads = [m for m in model.modules() if isinstance(m, nn.Linear) and m.out_features == 3]
    if len(heads) != 2:
        return Verdict(False, "`parameters()` does not find both heads. What are they kept in?")
    temperatures = [p for p in model.parameters() if p.numel() == 1 and p.requires_grad]
    if not temperatures:
        return Verdict(False, "the temperature is no parameter that trains. Wrap it last.")
    if not all(param.requires_grad for param in model.parameters()):
        return Verdict(False, "a part is frozen, and all should train.")
    loss = sum(logits.square().mean() for logits in model(x).values())
    expected = sum((head(model.trunk(x).tanh()) / 0.5).square().mean() for head in heads)
    if not close(loss, expected):
        return Verdict(False, "the outputs changed. The temperature should still start at 0.5.")
    if not gradients(loss, temperatures).any():
        return Verdict(False, "the temperature gets no gradient. How does `forward` use it?")
    for name, layer in [("the trunk", model.trunk), *(("a head", head) for head in heads)]:
        if not close(gradients(loss, layer.parameters()), gradients(expected, layer.parameters())):
            return Verdict(False, f"{name} misses its gradient. Is something detached?")
    return Verdict(True, "every part is a registered leaf, and gets its gradient.")
