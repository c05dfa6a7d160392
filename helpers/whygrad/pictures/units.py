"""Decide which parameters share a box: closed modules, repeated blocks, stretches of siblings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from .outline import Leaf, Path, dotted


@dataclass(frozen=True)
class View:
    """How far a model is open. Whatever lies above an opened or focused name is open too."""

    depth: int = 0
    opened: frozenset[str] = frozenset()
    focus: frozenset[str] = frozenset()  # These stand alone, but stay closed.
    closed: frozenset[str] = frozenset()
    width: int = 12  # Longer lists of siblings are drawn in stretches.
    eager: bool = False  # `depth` also opens layers, and the first of each run of blocks.
    every_op: bool = False


@dataclass(eq=False)
class Unit:
    name: str
    kind: str
    path: Path  # that of its first member
    leaves: list[Leaf]
    is_tensor: bool = False
    exposed: bool = False  # The ops that use it are drawn one by one.
    first_use: int = -1


def group(leaves: list[Leaf], kinds: dict[Path, str], view: View) -> list[Unit]:
    """Split `leaves` into units, in the order in which the forward pass used them."""
    named = [name.split(".") for name in view.opened | view.focus]
    opened = view.opened | {".".join(parts[:n]) for parts in named for n in range(len(parts))}
    singled_out = opened | view.focus

    def children(leaves: list[Leaf], level: int) -> list[Unit]:
        members = defaultdict(list)
        for leaf in leaves:
            members[leaf.path[: level + 1], len(leaf.path) == level + 1].append(leaf)
        position, placed = -1, {}  # What was never used stays behind the sibling before it.
        for (path, is_tensor), inside in members.items():
            unit = Unit(dotted(path), kinds.get(path, ""), path, inside, is_tensor)
            unit.first_use = min((x.first_use for x in inside if x.first_use >= 0), default=-1)
            placed[unit] = position = position if unit.first_use < 0 else unit.first_use
        return sorted(placed, key=placed.__getitem__)

    def opens(unit: Unit, level: int) -> bool:
        if unit.is_tensor or unit.name in view.closed:
            return False
        if unit.name in opened or view.every_op:
            return unit.name in opened or unit.first_use >= 0 or not unit.name
        modules = {leaf.path[level + 1] for leaf in unit.leaves if len(leaf.path) > level + 2}
        is_layer = len(modules) < 2 and any(len(leaf.path) == level + 2 for leaf in unit.leaves)
        is_absent = unit.first_use < 0 and len({leaf.state for leaf in unit.leaves}) == 1
        return level < view.depth and (view.eager or not (is_layer or is_absent))

    def repeat_key(unit: Unit) -> object:
        if unit.name in singled_out or (view.every_op and unit.first_use >= 0):
            return unit
        if unit.first_use < 0 and len(unit.path) > 1:  # Outside the graph, only state counts.
            return {leaf.state for leaf in unit.leaves}
        inside = [(x.path[len(unit.path) :], x.shape, x.state) for x in unit.leaves]
        losses = {x.losses for x in unit.leaves if x.state != "frozen"}
        return unit.path[-1].rstrip("0123456789"), unit.kind, inside, losses

    def stretches(runs: list[list[Unit]]) -> Iterator[list[Unit]]:
        step = 1 if view.every_op else -(-len(runs) // view.width)
        for alone, neighbours in groupby(runs, lambda run: run[0].name in singled_out):
            rest = list(neighbours)
            for part in (rest[start : start + step] for start in range(0, len(rest), step)):
                yield from part if alone else [[unit for run in part for unit in run]]

    def split(leaves: list[Leaf], level: int, exposed: bool) -> Iterator[Unit]:
        runs: list[list[Unit]] = []
        for run in (list(alike) for _, alike in groupby(children(leaves, level), repeat_key)):
            if len(run) < (2 if run[0].path[-1].isdigit() and len(run[0].leaves) > 2 else 4):
                runs += [[unit] for unit in run]
            else:
                runs += [run[:1], run[1:]] if view.eager and level < view.depth else [run]
        for unit, *others in stretches(runs):
            if not others and opens(unit, level):
                yield from split(unit.leaves, level + 1, view.eager or unit.name in view.opened)
            else:
                unit.exposed = exposed and unit.is_tensor
                yield _merge([unit, *others]) if others else unit

    return list(split(leaves, 0, view.eager))


def _merge(run: list[Unit]) -> Unit:
    first, last = run[0], run[-1].path[-1]
    name = f"{first.name}–{last}" if last.isdigit() else f"{first.name} … {last}"
    alike = first.kind and len({unit.kind for unit in run}) == 1
    kind = f"{first.kind} ×{len(run)}" if alike else f"{len(run)} parts"
    return Unit(name, kind, first.path, [leaf for unit in run for leaf in unit.leaves])
