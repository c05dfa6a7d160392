"""stale-gradient: a batch is rejected after its backward pass, and its gradient stays behind."""

import re

from ...analysis.evidence import Evidence
from ...record.history import Op, Record
from ...report.findings import Finding
from ...source.sites import Site

_MEASURED = re.compile(r"_foreach_norm|_foreach_mul_|\.grad (\S+ )?(norm|isfinite|isnan)")


class SkippedSteps:
    """Cheap enough to run while the other checks rest, which is when a rare batch comes."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.passes: list[tuple[int, Site | None, int]] = []  # time, line, clearings so far
        self.regular = 0  # steps in a row that had one pass each

    def note(self, op: Op) -> None:
        self.passes = [*self.passes[-1:], (self.record.time - 1, op.site, self.record.clearings)]

    def check(self, step: Site | None) -> Finding | None:
        passes, regular, self.passes = self.passes, self.regular, []
        self.regular = regular + 1 if len(passes) == 1 else 0
        if len(passes) < 2 or regular < 2 or len(self.record.optimizers) > 1:
            return None
        (first, site, clearings), (second, *later) = passes
        between = " ".join(op.name for op in self.record.ops(first)[: second - first])
        # Accumulation would not measure a gradient that is still growing.
        if later != [site, clearings] or "zero_" in between or not _MEASURED.search(between):
            return None
        evidence = Evidence(self.record)
        return evidence.finding(
            "stale-gradient",
            "a step is probably skipped without clearing its gradient, so the next one applies it",
            (site, "the rejected gradient stays"),
            [(step, "applied here, with the next one")],
            names=evidence.named(self.record.optimized()),
            why="Each step had one backward pass, until one was measured and no step followed.",
            fix="Call `zero_grad()` before skipping, or just before every backward pass.",
        )
