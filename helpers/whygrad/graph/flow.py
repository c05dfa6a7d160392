"""The table of which loss reaches which module."""

from dataclasses import dataclass
from typing import NamedTuple

from ..formatting import table_html, table_text
from .nodes import Params, named_tensors
from .reach import Reach


class Share(NamedTuple):
    """How much of one module a loss reaches."""

    reached: int
    trainable: int
    complete: bool = True  # No reentrant checkpoint hides a part of the graph.
    compiled: bool = False  # What is reached may only have been passed to compiled code.
    empty: bool = False

    def __str__(self) -> str:
        if not self.trainable:
            return "no parameters" if self.empty else "frozen"
        if self.reached == self.trainable:
            return "probably" if self.compiled else "yes"
        if not self.complete:
            return "unknown"
        if not self.reached:
            return "no"
        return f"{'probably ' * self.compiled}{self.reached} of {self.trainable}"


@dataclass(frozen=True)
class Flow:
    """Which loss reaches which module.

    `table[loss, module]` is true if any gradient does, and None if a checkpoint hides the answer.
    """

    shares: dict[str, dict[str, Share]]

    def __getitem__(self, key: tuple[str, str]) -> bool | None:
        loss, module = key
        share = self.shares[loss][module]
        hidden = share.trainable and not share.reached and not share.complete
        return None if hidden else share.reached > 0

    def __repr__(self) -> str:
        return table_text(self.rows())

    def _repr_html_(self) -> str:
        return table_html(self.rows())

    def rows(self) -> list[list[str]]:
        header = ["reaches", *next(iter(self.shares.values()), {})]
        return [header, *([loss, *map(str, row.values())] for loss, row in self.shares.items())]


def tabulate(losses: dict[str, Reach], modules: dict[str, Params]) -> Flow:
    def share(reach: Reach, module: Params, name: str) -> Share:
        tensors = [tensor for _, tensor in named_tensors(module, name)]
        reached = [tensor for tensor in tensors if tensor in reach]
        trainable = sum(tensor.requires_grad for tensor in tensors)
        compiled = any(map(reach.doubt, reached))
        return Share(len(reached), trainable, reach.complete, compiled, empty=not tensors)

    rows = losses.items()
    return Flow({loss: {n: share(reach, m, n) for n, m in modules.items()} for loss, reach in rows})
