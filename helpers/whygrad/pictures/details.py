"""What the explorer says about single ops: their line, and what they saved."""

import re
from collections import Counter
from collections.abc import Callable

from ..compat.nodes import Node, Saved, overwrite_in, saved_tensors
from ..compat.tensors import version_of
from ..source.quoting import Place
from .fold import Folding
from .ops import Op

FRAME = re.compile(r'File "(?!.*-packages)(.*)", line (\d+), in .*\n *(.*)')


def describe(
    folding: Folding, place_of: Callable[[Node], Place | None]
) -> dict[Op, tuple[str, str]]:
    """Each op's saved tensors and line. In a loop, only the first steps are looked up."""
    details, seen = {}, Counter[object]()
    for node, op in folding.graph.nodes.items():
        if isinstance(op, Op):
            seen[kind := (op.name, folding.home[op][1], folding.context[op], op.overwritten)] += 1
            if seen[kind] <= 8:
                saved = "; ".join(map(_saved, saved_tensors(node)))
                saved = saved and ("saved tensors freed" if op.freed else f"saved {saved}")
                details[op] = saved, _line(node, place_of(node))
    folding.graph.nodes.clear()  # From here on, nothing keeps the graph alive.
    return details


def _line(node: Node, place: Place | None) -> str:
    frames = FRAME.findall("".join(node.metadata.get("traceback_", ())))  # from anomaly mode
    found = (place.file, place.line, place.source.strip()) if place else frames and frames[-1]
    return "{}:{}  {}".format(*found) if found else ""


def _saved(saved: Saved) -> str:
    if stated := overwrite_in(saved.error):
        return f"{saved.slot} at version {stated.expected}, overwritten: now {stated.now}"
    if saved.tensor is None or saved.tensor.is_nested:
        return saved.slot
    return f"{saved.slot} {list(saved.tensor.shape)} at version {version_of(saved.tensor)}"
