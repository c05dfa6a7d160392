"""Both terms of the loss must train the encoder."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from . import Verdict, checker, close, gradients


@checker()
def check(vae_loss: Callable[[nn.Module, nn.Module, Tensor], Tensor]) -> Verdict:
    encoder, decoder, x = nn.Linear(4, 4), nn.Linear(2, 4), torch.randn(6, 4)
    with torch.random.fork_rng(devices=[]):  # The reference draws the same noise.
        loss = vae_loss(encoder, decoder, x)
    mean, log_std = encoder(x).chunk(2, dim=1)
    posterior = Normal(mean, log_std.exp())
    rebuild = F.mse_loss(decoder(posterior.rsample()), x)
    kl = 0.1 * kl_divergence(posterior, Normal(0, 1)).mean()
    if not close(loss, rebuild + kl):
        return Verdict(False, "the loss's value has changed. Keep both terms, and the noise.")
    found = gradients(loss, encoder.parameters())
    if not found.any():
        return Verdict(
            False, "neither term reaches the encoder. Look at how `z` and `kl` are used."
        )
    if close(found, gradients(kl, encoder.parameters())):
        return Verdict(False, "one cut is left: the reconstruction error stops at `z`.")
    if close(found, gradients(rebuild, encoder.parameters())):
        return Verdict(False, "one cut is left: the KL term is added as a plain number.")
    params = [*encoder.parameters(), *decoder.parameters()]
    if not close(gradients(loss, params), gradients(rebuild + kl, params)):
        return Verdict(False, "part of the gradient is missing. Is something still detached?")
    return Verdict(True, "both terms train the encoder.")
