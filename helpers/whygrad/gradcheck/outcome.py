"""The result of a gradient check, as text and as HTML."""

import inspect
import os
import re
import sys
import time
from dataclasses import dataclass
from html import escape

from ..formatting import EXCERPT, prose, table_html, table_text
from .results import Culprit, Row

ORDER, MOST_ROWS = ("fail", "inconclusive", "pass"), 20


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """True only when `verdict` is "pass", rather than "fail" or "inconclusive"."""

    verdict: str
    reason: str
    rows: tuple[Row, ...] = ()
    culprits: tuple[Culprit, ...] = ()

    @property
    def differing(self) -> list[str]:
        return [row.name for row in self.rows if row.verdict == "fail"]

    def __bool__(self) -> bool:
        # A failed assert shows nothing of its operand, and pytest only 240 characters.
        source = inspect.getframeinfo(sys._getframe(1)).code_context or ["assert"]
        if self.verdict != "pass" and re.search(r"\bassert\b(?! not\b)", source[0]):
            print(self, file=sys.stderr)
        return self.verdict == "pass"

    def __repr__(self) -> str:
        table = table_text(self._table())
        parts = [f"{self.verdict}: {self.reason}", *map(_describe, self.culprits), table]
        return "\n\n".join(parts).rstrip()

    def _repr_html_(self) -> str:
        html = f"<p><b>{self.verdict}</b>: {prose(self.reason)}</p>"
        html += "".join(map(_culprit_html, self.culprits))
        return html + table_html(self._table())

    def _table(self) -> list[tuple[str, ...]]:
        rows = sorted(self.rows, key=lambda row: ORDER.index(row.verdict))
        table = [(r.name, r.verdict, _error(r.error), r.note) for r in rows[:MOST_ROWS]]
        if len(rows) > MOST_ROWS:
            table.append((f"{len(rows) - MOST_ROWS} more in .rows", "", "", ""))
        return [("tensor", "verdict", "error", ""), *table] if table else []


def show_progress(began: float, done: int, total: int) -> None:
    if time.monotonic() - began > 3:  # Quick checks stay quiet.
        bar = f"\rcheck_gradients [{'#' * (30 * done // total):30}] {done}/{total} tensors"
        print(bar, end="\n" * (done == total), file=sys.stderr, flush=True)


def _error(error: float | None) -> str:
    return "-" if error is None else "< 1e-05" if error < 1e-5 else f"{error:.0e}"


def _culprit_html(culprit: Culprit) -> str:
    heading, _, lines = _describe(culprit).partition("\n")
    return f'<p>{prose(heading)}</p><pre style="{EXCERPT}">{escape(lines)}</pre>'


def _describe(culprit: Culprit) -> str:
    places = (culprit.cause, culprit.cause and culprit.cause.library, culprit.backward)
    lines = [f"  {os.path.basename(p.file)}:{p.line}  {p.source.strip()}" for p in places if p]
    return "\n".join([f"{culprit.op}: {culprit.how}", *lines])
