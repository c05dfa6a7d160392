"""One pass through the generator must serve both losses, and leave no graph in the pool."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import Verdict, checker, close, gradients


class _OneBatchBehind:
    """A pool that always answers with the batch before, so that old and new can be told apart."""

    def __init__(self, images: Tensor) -> None:
        self.images = images

    def query(self, fakes: Tensor) -> Tensor:
        old, self.images = self.images, fakes
        return old


@checker()
def check(gan_losses: Callable[..., tuple[Tensor, Tensor]]) -> Verdict:
    G, D = nn.Linear(4, 64), nn.Linear(64, 1)
    noise, real, old = torch.randn(8, 4), torch.rand(8, 64), torch.rand(8, 64)
    pool, calls = _OneBatchBehind(old.clone()), []
    with G.register_forward_hook(lambda *_: calls.append(1)):
        loss_d, loss_g = gan_losses(G, D, pool, noise, real)
    if len(calls) > 1:
        return Verdict(False, f"call G once, not {len(calls)} times.")
    if gradients(pool.images.sum(), G.parameters()).any():
        return Verdict(False, "the pool is keeping G's graph. Detach what goes into it.")
    right_d = F.softplus(D(old)).mean() + F.softplus(-D(real)).mean()
    if not close(gradients(loss_d, D.parameters()), gradients(right_d, D.parameters())):
        return Verdict(False, "D must be trained on the real images and on what the pool returns.")
    found = gradients(loss_g, G.parameters())
    if not found.any():
        return Verdict(False, "no gradient reaches G. Which fakes does loss_g score?")
    if not close(found, gradients(F.softplus(-D(G(noise))).mean(), G.parameters())):
        return Verdict(False, "G's gradient is wrong. loss_g should score the new fakes only.")
    return Verdict(True, "the pool holds plain values, and G learns from the same forward pass.")
