"""Two or more weight matrices are all zeros, and so are their gradients."""

from collections.abc import Iterator

from torch import Tensor

from ..analysis.evidence import Evidence
from ..analysis.names import summary
from ..analysis.observation import (
    LONG,
    Observation,
)
from ..analysis.training import Step, tensors
from ..analysis.values import has_gradient
from ..record.probes import readable
from .framework.rule import Rule

RULE = Rule(
    "no-gradient", "10_parameters_that_never_train#no-gradient: the gradient never arrives", LONG
)


@RULE.on("step")
def stuck_at_zero(step: Step, evidence: Evidence) -> Iterator[Observation]:
    """One layer of zeros is a good start: it has moved before we look."""
    stuck = [leaf for leaf in step.with_gradient if leaf.steps == 3 and _is_stuck(leaf.param())]
    if len(stuck) > 1:
        names, made = evidence.named(tensors(stuck)), evidence.record.created.get(stuck[0].key)
        yield Observation(
            f"every value of {summary(names)} is zero, and so is every gradient",
            (made and made.site, "made here"),
            [(step.site, "nothing to apply here")],
            names=names,
            why="Probably each one's gradient is multiplied by the other, so neither can move.",
            fix="Start all but the last of them from random values.",
            count=3,
            about=stuck,
            holds=lambda: all(map(_is_stuck, tensors(stuck))),
        )


def _is_stuck(weight: Tensor | None) -> bool:
    if weight is None or not readable(weight) or weight.dim() < 2:
        return False
    corner = weight.detach()[:1, :1]  # That is enough to clear nearly every layer.
    return not (corner.any() or weight.any() or has_gradient(weight))
