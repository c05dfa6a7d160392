"""Search for edits under which a finding goes away, by running them."""

import os
from collections.abc import Callable

from ..fix.patches import apply
from ..report.findings import Finding
from ..source.edits import Edit
from .trial import Outcome, Sources

MOST_RUNS = 24  # for one finding


def identity(finding: Finding) -> object:
    """It holds when lines move."""
    return finding.kind, *finding.names, finding.cause and finding.cause.source.strip()


class Search:
    def __init__(self, run: Callable[[Sources], Outcome], before: Outcome, target: Finding) -> None:
        self.run, self.before, self.seen = run, before, [before.sources]
        # Other mistakes may stay, unless they concern the same tensors.
        others = (each for each in before.findings if not {*each.names} & {*target.names})
        self.unrelated = set(map(identity, others)) - {identity(target)}
        self.failed: list[tuple[Sources, str]] = []
        self.proved: dict[str, Outcome] = {}  # by effect, the recommended one first
        for edit in target.edits:
            wanted = edit.effect not in self.proved and (edit.effect or not self.proved)
            if wanted and (after := self._try(edit, before, target)):
                self.proved[edit.effect] = after

    def _try(self, edit: Edit, last: Outcome, target: Finding) -> Outcome | None:
        """An error hides what comes after it, so mend too what the edit brings to light."""
        file = os.path.realpath(edit.site.file) if edit.site else ""
        sources = last.sources | {file: apply(edit, last.sources.get(file, b"")) or b""}
        if not sources[file] or sources in self.seen or len(self.seen) > MOST_RUNS:
            return None
        self.seen.append(sources)
        after = self.run(sources)
        left = [each for each in after.findings if identity(each) not in self.unrelated]
        if not (fault := f"{left[-1].kind}: {left[-1].message}" if left else self._doubt(after)):
            return after
        line = target.cause.source.encode() if target.cause else b"\0"  # Another may read the same.
        rewritten = sources[file].count(line) < last.sources[file].count(line)
        if left and (rewritten or identity(target) not in map(identity, left)):
            proofs = (self._try(further, after, left[-1]) for further in left[-1].edits)
            if proof := next(filter(None, proofs), None):
                return proof
        self.failed += [(sources, fault)] * (last is self.before)
        return None

    def _doubt(self, after: Outcome) -> str:
        """Silence proves nothing of a run that did less."""
        was, now = self.before.watched, after.watched
        if after.failure:
            return f"the program failed: {after.failure}"
        less = now.steps < was.steps or now.trained < was.trained or now.backwards < was.backwards
        unsure = now.stopped or len(now.undecided) > len(was.undecided) * (not self.before.failure)
        return f"the run proved nothing. {now}" if less or unsure else ""
