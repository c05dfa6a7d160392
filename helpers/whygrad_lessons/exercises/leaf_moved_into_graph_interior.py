"""The slope must be taken at a copy of the batch, after the write."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from . import Verdict, checker, close


@checker(
    {
        "leaf Variable": "it writes into a leaf that requires grad. Which comes first?",
        "not have been used": "the scores were not computed from the tensor that you ask by.",
        "does not require grad": "the tensor that the critic sees must require grad.",
    }
)
def check(slope_when_silent: Callable[..., Tensor]) -> Verdict:
    layer, mfcc = nn.Linear(13 + 4, 1), torch.randn(6, 13)
    batch = {"mfcc": mfcc.clone(), "phoneme": torch.eye(4)[torch.randint(4, (6,))]}
    given = batch["mfcc"]

    def critic(batch: dict[str, Tensor]) -> Tensor:
        return layer(torch.cat([batch["mfcc"], batch["phoneme"]], dim=1)).tanh()

    slope = slope_when_silent(critic, batch)
    if batch["mfcc"] is not given or given.requires_grad or not torch.equal(given, mfcc):
        return Verdict(False, "the caller's batch has changed. Work on a copy.")
    silent = {**batch, "mfcc": mfcc * (torch.arange(13) > 0)}
    by_hand = (1 - critic(silent) ** 2) * layer.weight[:, :13]
    if not isinstance(slope, Tensor) or slope.shape != by_hand.shape:
        return Verdict(False, "return one tensor, shaped like the MFCC batch.")
    if close(slope, by_hand):
        return Verdict(True, "the slope matches the formula, and the batch is untouched.")
    if close(slope[:, 1:], by_hand[:, 1:]):
        return Verdict(False, "the loudness has no slope. Ask by the tensor after the write.")
    return Verdict(False, "that is the slope at another point. Set the first feature to zero.")
