"""The table of which loss reaches which module."""

from dataclasses import dataclass
from typing import NamedTuple

from ..formatting import table_html, table_text


class Share(NamedTuple):
    """How much of one module a loss reaches."""

    reached: int
    trainable: int
    complete: bool = True  # No reentrant checkpoint hides a part of the graph.
    compiled: bool = False  # What is reached may only have been passed to compiled code.

    def __str__(self) -> str:
        if not self.trainable:
            return "frozen"
        if self.reached == self.trainable:
            return "probably" if self.compiled else "yes"
        if not self.complete:
            return "unknown"
        return f"{self.reached} of {self.trainable}" if self.reached else "no"


@dataclass(frozen=True)
class Flow:
    """Which loss reaches which module. `table[loss, module]` is true if any gradient does."""

    shares: dict[str, dict[str, Share]]

    def __getitem__(self, key: tuple[str, str]) -> bool:
        loss, module = key
        return self.shares[loss][module].reached > 0

    def __repr__(self) -> str:
        return table_text(self.rows())

    def _repr_html_(self) -> str:
        return table_html(self.rows())

    def rows(self) -> list[list[str]]:
        header = ["reaches", *next(iter(self.shares.values()), {})]
        return [header, *([loss, *map(str, row.values())] for loss, row in self.shares.items())]
