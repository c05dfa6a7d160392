"""The evidence at hand for one diagnosis, and the making of a finding from it."""

import contextlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from types import FrameType
from typing import Any, Literal

from torch import Tensor, distributed

from ..compat.nodes import Node
from ..graph.nodes import leaves, named_tensors, node_of, walk
from ..pictures.fault import outline_fault
from ..pictures.outline import Outline
from ..record.history import Record
from ..report.findings import LESSONS, Finding, launcher_rank
from ..source import quoting, variables
from ..source.sites import OURS, OWNERS, USER, Site
from .names import Names
from .trace import Trace

Role = tuple[Site | None, str]  # a line, and the part that it plays
NOWHERE: Role = (None, "")


class Evidence:
    """The record may be empty or lack the cause. Every diagnosis copes, and says so."""

    severity: Literal["error", "warning"] = "warning"

    def __init__(
        self, record: Record | None, frames: Sequence[FrameType] = (), since: int = 0
    ) -> None:
        self.watched = record is not None
        self.record = record or Record()
        # A frame of ours holds this evidence. That cycle would keep the user's variables alive.
        frames = frames or stack(sys._getframe(1))
        self.frames = [frame for frame in frames if not frame.f_code.co_filename.startswith(OURS)]
        self.since = since

    @cached_property
    def trace(self) -> Trace:
        return Trace(self.record.ops(self.since), self.record.flat)

    @cached_property
    def names(self) -> Names:
        return Names(self.frames, self.record.modules)

    def name(self, tensor: Tensor | None) -> str | None:
        """A variable that holds `tensor` now, or else the one that it was first assigned to."""
        return self.names.of(tensor) or self.variable(self.trace.maker(tensor))

    def variable(self, index: int | None) -> str | None:
        """What an operation's result was assigned to, by the source."""
        if index is None or not self.trace.ends_its_expression(index):
            return None
        return variables.assigned(self.trace.site(index))

    def first_name(self, tensors: Iterable[Tensor | None]) -> str | None:
        return next(filter(None, map(self.name, tensors)), None)

    def named(self, tensors: Iterable[Tensor | None]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.name, tensors))))

    def loss(self, roots: Sequence[Tensor | None], otherwise: str = "the loss") -> str:
        return ticked(self.name(roots[0]) if roots else None, otherwise)

    def pass_at(self, time: int) -> int | None:
        """The backward pass that began at `time`, if it is still on the record."""
        index = time - (self.record.time - len(self.trace.ops))
        return index if index in self.trace.passes else None

    def roots_at(self, time: int) -> list[int | None]:
        """The operations that made its losses."""
        return [] if (index := self.pass_at(time)) is None else self.trace.roots_of(index)

    def files(self) -> list[str]:
        """The user's files that have taken part."""
        running = [frame.f_code.co_filename for frame in self.frames]
        files = dict.fromkeys([*running, *sorted({site.file for site in self.record.sites.seen})])
        return [file for file in files if OWNERS[file] is USER]

    def site_of(self, node: Node) -> Site | None:
        return self.trace.site(self.trace.op_of(node))

    def unseen(self, what: str) -> str:
        """Say why there is no line for `what`."""
        if self.watched:
            return (
                f"{what.capitalize()} was not observed: it came before the record starts, "
                "or in another thread, or in compiled code."
            )
        return f"Run the code again under `whygrad.watch()` to get the line of {what}."

    def finding(
        self,
        kind: str,
        message: str,
        cause: Role,
        related: Iterable[Role] = (),
        *,
        names: Iterable[str | None],
        sought: str = "",
        roots: Sequence[Tensor | None] = (),
        marks: Iterable[tuple[Any, Role]] = (),
        cuts: Iterable[tuple[Any, Any, Role]] = (),
        **text: Any,
    ) -> Finding:
        """`sought` says what the cause is, for the note that admits that it has no line.

        `roots`, `marks` and `cuts` are for the picture; `text` is for the `Finding`.
        """
        roles = list(dict.fromkeys([cause, *related]))
        finding = Finding(kind, self.severity, message, _with_container(names), **text)
        finding.lesson, finding.rank = finding.lesson or LESSONS[kind], _rank()
        finding.cause = quoting.place(*cause)
        places = (quoting.place(*role) for role in (*roles[1:], *_callers(roles)))
        finding.related = list(filter(None, places))
        if sought and finding.cause is None:
            finding.note = f"{finding.note} {self.unseen(sought)}".strip()
        with contextlib.suppress(Exception):  # A graph that will not fold costs only the picture.
            finding.outline = self._outline(finding, roots, list(marks), list(cuts))
        return finding

    def _outline(
        self, finding: Finding, roots: Sequence[Tensor | None], marks: list[Any], cuts: list[Any]
    ) -> Outline | None:
        tips = {self.name(root) or "loss": node_of(root) for root in roots if root is not None}
        if not any(tips.values()) and not (tips and cuts):
            return None  # The loss is gone, or there is no graph at all.
        ends = [item[0] for item in (*marks, *cuts)]
        nodes = walk([*tips.values(), *(getattr(end, "grad_fn", end) for end in ends)])
        involved = set(map(id, leaves(nodes) + ends))
        models = {
            name: model
            for name, model in self.names.models().items()
            if any(id(t) in involved or n in finding.names for n, t in named_tensors(model, name))
        }
        marked = [(at, _caption(role)) for at, role in marks if at is not None]
        severed = [(above, below, _caption(role)) for above, below, role in cuts]
        return outline_fault(tips, models, marked, severed)


def stack(frame: FrameType | None) -> list[FrameType]:
    """`frame` and its callers, outermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def sampled(tensors: Sequence[Tensor], caption: str) -> list[tuple[Tensor, Role]]:
    """Marks for the picture. Each one opens a module, so of many tensors one stands for all."""
    if len(tensors) > 2:
        return [(tensors[0], (None, f"{caption}, like {len(tensors) - 1} more"))]
    return [(tensor, (None, caption)) for tensor in tensors]


def probably(unsure: bool) -> str:
    return "probably " if unsure else ""


def ticked(name: str | None, otherwise: str) -> str:
    return f"`{name}`" if name else otherwise


def _with_container(names: Iterable[str | None]) -> list[str]:
    """A lone item is also known by its container's name, which stays while the index varies."""
    known = list(filter(None, names))
    if len(known) == 1 and not known[0].startswith("inputs["):
        known.append(re.sub(r"(\[[^]]*\])+$", "", known[0]))
    return list(dict.fromkeys(known))


def _callers(roles: list[Role]) -> Iterator[Role]:
    """One helper may run the backward or the step of every player. Then show who called it."""
    helpers: defaultdict[object, list[Role]] = defaultdict(list)
    for site, role in roles:
        if site and site.caller and (function := variables.function_at(site)):
            helpers[site.file, function].append((site.caller, role.split(",")[0]))
    for calls in helpers.values():
        if len(dict(calls)) > 1:
            yield from ((caller, f"{role}, inside this call") for caller, role in calls)


def _caption(role: Role) -> str:
    place = quoting.place(*role)
    return f"{role[1]}: {os.path.basename(place.file)}:{place.line}" if place else role[1]


def _rank() -> int | None:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank()
    return launcher_rank()
