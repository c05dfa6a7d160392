"""no-gradient: weights start at zero, and each one's gradient is a multiple of another."""

from collections.abc import Iterator

from torch import Tensor

from ...analysis.evidence import Evidence
from ...analysis.names import summary
from ...record.probes import readable
from .docket import LONG_WAIT, PATIENCE, Suspicion
from .ledger import Step, has_gradient, tensors


def check(evidence: Evidence, step: Step) -> Iterator[Suspicion]:
    """One layer of zeros is a good start: it has moved before we look."""
    accounts = [account for account in step.fed if account.steps == PATIENCE]
    stuck = [account for account in accounts if _is_stuck(account.param())]
    if len(stuck) < 2:
        return
    names, birth = evidence.named(tensors(stuck)), evidence.record.created.get(stuck[0].key)
    finding = evidence.finding(
        "no-gradient",
        f"every value of {summary(names)} is zero, and so is every gradient",
        (birth and birth.site, "made here"),
        [(step.site, "nothing to apply here")],
        names=names,
        why="Probably each one's gradient is multiplied by the other, so neither can ever move.",
        fix="Start all but the last of them from random values.",
    )

    def verdict(ending: bool) -> bool | None:
        if not all(map(_is_stuck, tensors(stuck))):
            return False
        finding.count = stuck[0].steps
        return finding.count >= (PATIENCE + 2 if ending else LONG_WAIT) or None

    yield Suspicion(finding, verdict)


def _is_stuck(weight: Tensor | None) -> bool:
    if weight is None or not readable(weight) or weight.dim() < 2:
        return False
    corner = weight.detach()[:1, :1]  # That is enough to clear nearly every layer.
    return not (corner.any() or weight.any() or has_gradient(weight))
