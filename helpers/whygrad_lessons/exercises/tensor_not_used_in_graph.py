"""The slope must be right, and a penalty on it must train the critic."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from . import Verdict, checker, close, gradients


class _Critic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(26, 8)
        self.hidden, self.out = nn.Linear(4 * 8, 6), nn.Linear(6, 1, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.score(self.embed(tokens))

    def score(self, embedded: Tensor) -> Tensor:
        return self.out(self.hidden(embedded.flatten(1)).tanh())


UNUSED = "there is no slope. Were the scores computed from that very tensor?"


@checker({"not have been used": UNUSED})
def check(embedding_slope: Callable[[nn.Module, Tensor], Tensor | None]) -> Verdict:
    critic, tokens = _Critic(), torch.randint(26, (6, 4))
    slope = embedding_slope(critic, tokens)
    if not isinstance(slope, Tensor):
        return Verdict(False, UNUSED)
    if not slope.any():
        return Verdict(
            False, "zeros stand in for the missing slope. Score the tensor that you ask by."
        )
    hidden = critic.hidden(critic.embed(tokens).flatten(1)).tanh()
    by_hand = (((1 - hidden**2) * critic.out.weight) @ critic.hidden.weight).view(6, 4, 8)
    if not close(slope, by_hand):
        return Verdict(False, "return the slope of the summed scores, shaped like the embeddings.")
    # An answer may detach the embeddings, so only the layers after them are compared.
    weights = [*critic.hidden.parameters(), critic.out.weight]
    found, expected = (gradients(each.square().sum(), weights) for each in (slope, by_hand))
    if not close(found, expected):
        return Verdict(False, "the values are right, but a penalty on them needs create_graph.")
    return Verdict(True, "the slope matches the formula, and a penalty on it can train the critic.")
