"""The extractor must learn with the head, and the generator by feature matching."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import SGD

from . import Verdict, checker, close


class _Extractor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.low, self.high = nn.Linear(2, 4), nn.Linear(4, 6)

    def forward(self, samples: Tensor) -> list[Tensor]:
        low = self.low(samples).tanh()
        return [low, self.high(low)]


def _reference(
    G: nn.Module,
    extractor: nn.Module,
    head: nn.Module,
    opt_g: SGD,
    opt_d: SGD,
    noise: Tensor,
    real: Tensor,
    turns: str = "d g",
    cut_fakes: bool = False,
) -> None:
    """Each loss has a forward pass of its own. The players of one turn step together."""

    def loss_d() -> Tensor:
        of_fake, of_real = (torch.cat(extractor(x), dim=1) for x in (G(noise), real))
        on_fake = head(of_fake.detach() if cut_fakes else of_fake)
        return F.softplus(on_fake).mean() + F.softplus(-head(of_real)).mean()

    def loss_g() -> Tensor:
        pairs = zip(extractor(G(noise)), extractor(real), strict=True)
        return sum(F.mse_loss(f.mean(0), r.mean(0)) for f, r in pairs)

    for turn in turns.split():
        players = [{"d": (loss_d, opt_d), "g": (loss_g, opt_g)}[name] for name in turn]
        for loss, optimizer in players:
            optimizer.zero_grad()
            loss().backward(inputs=optimizer.param_groups[0]["params"])
        for _, optimizer in players:
            optimizer.step()


def _weights_after(train_step: Callable[..., object], steps: int) -> dict[str, Tensor]:
    torch.manual_seed(0)
    nets = {"G": nn.Linear(4, 2), "extractor": _Extractor(), "head": nn.Linear(10, 1)}
    G, extractor, head = nets.values()
    opt_g = SGD(G.parameters(), lr=0.3)
    opt_d = SGD([*extractor.parameters(), *head.parameters()], lr=0.3)
    for noise, real in [(torch.randn(8, 4), torch.rand(8, 2)) for _ in range(steps)]:
        train_step(G, extractor, head, opt_g, opt_d, noise, real)
    return {name: nn.utils.parameters_to_vector(net.parameters()) for name, net in nets.items()}


@checker(
    {
        "inplace operation": "a step writes weights that the other loss still needs.",
        "second time": "both losses share one graph, and the first backward pass frees it.",
    }
)
def check(train_step: Callable[..., object]) -> Verdict:
    def matches(reference: Callable[..., object], steps: int, *names: str) -> bool:
        ours, theirs = _weights_after(train_step, steps), _weights_after(reference, steps)
        return all(close(ours[name], theirs[name]) for name in names or ours)

    right = [partial(_reference, turns=turns) for turns in ("d g", "dg", "g d")]
    if any(matches(reference, 2) for reference in right):
        return Verdict(True, "two steps give the same weights as the reference.")
    if any(matches(reference, 1) for reference in right):
        return Verdict(False, "the first step is right and the second is not. Check zero_grad.")
    if matches(partial(_reference, turns=""), 1, "extractor"):
        return Verdict(False, "the extractor does not learn at all. It should, with the head.")
    if matches(partial(_reference, cut_fakes=True), 1, "extractor"):
        return Verdict(False, "the extractor must learn from fakes too. Where is the detach?")
    if not any(matches(reference, 1, "extractor", "head") for reference in right):
        return Verdict(False, "opt_d should apply the gradient of D's loss, and of nothing else.")
    if matches(partial(_reference, turns=""), 1, "G"):
        return Verdict(False, "G does not learn. Its loss needs features that are attached to it.")
    return Verdict(False, "G's gradient is wrong. It should be that of its own loss alone.")
