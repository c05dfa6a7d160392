"""What a check finds, as plain data."""

from typing import NamedTuple

from ..source.quoting import Place


class Row(NamedTuple):
    name: str
    verdict: str
    error: float | None = None  # relative to the size of this tensor's gradient
    note: str = ""


class Culprit(NamedTuple):
    op: str
    how: str
    cause: Place | None  # where it is called
    backward: Place | None = None  # where a custom Function defines its backward
