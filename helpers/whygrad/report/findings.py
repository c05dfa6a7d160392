"""What a diagnosis returns: plain data that holds no tensor and no graph."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ..source.quoting import Place

if TYPE_CHECKING:
    from ..pictures.outline import Outline
    from ..pictures.picture import Picture

# Every kind of finding, and the notebook that teaches it.
LESSONS = {
    "modified-in-place": "07_inplace_writes",
    "view-in-place": "07_inplace_writes",
    "leaf-in-place": "07_inplace_writes",
    "graph-freed": "08_truncated_backprop",
    "unused-input": "09_cut_graphs",
    "no-grad-path": "09_cut_graphs",
    "inference-tensor": "09_cut_graphs",
    "non-scalar-backward": "09_cut_graphs",
    "detached-loss-term": "09_cut_graphs",
    "no-gradient": "10_parameters_that_never_train",
    "not-optimized": "10_parameters_that_never_train",
    "not-a-leaf": "10_parameters_that_never_train",
    "stale-gradient": "11_stale_gradients_and_memory",
    "graph-kept-alive": "11_stale_gradients_and_memory",
    "non-finite-gradient": "12_nan_gradients",
    "reduced-twice": "15_distributed_training",
}


def launcher_rank() -> int | None:
    """The rank that torchrun or another launcher gave this process."""
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdigit() and "WORLD_SIZE" in os.environ else None


@dataclass
class Finding:
    """One mistake. `cause` is the line to look at first, or None if it was not observed."""

    kind: str
    severity: Literal["error", "warning"]
    message: str
    names: list[str] = field(default_factory=list)
    cause: Place | None = None
    related: list[Place] = field(default_factory=list)
    why: str = ""
    fix: str = ""
    note: str = ""
    lesson: str = ""  # the notebook that teaches this
    count: int = 1
    rank: int | None = None
    outline: Outline | None = field(default=None, repr=False, compare=False)

    def draw(self) -> Picture:
        """A picture of the graph around the fault."""
        from ..pictures.picture import Picture

        if self.outline is None:
            raise ValueError(f"this {self.kind} finding has no graph to draw")
        return Picture(self.outline)

    def __repr__(self) -> str:
        from .text import finding_text

        return finding_text(self)

    def _repr_html_(self) -> str:
        from .html import finding_html

        return finding_html(self)


@dataclass
class Report:
    """The findings of one watch or one question."""

    findings: list[Finding] = field(default_factory=list)
    remark: str = "No findings."  # what to say when there are none

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.findings)) or self.remark

    def _repr_html_(self) -> str | None:
        return "".join(finding._repr_html_() for finding in self.findings) or None
