"""Read what a Python object holds, without running any method of the user's."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from torch import Tensor, nn

from ..compat.modules import tables_of
from ..source.sites import OWNERS, USER

MOST_ITEMS = 2_000
UNNAMED = "[…]"  # the step for a key whose `repr` we will not call
OPAQUE = (type, ModuleType, str, bytes, int, float, type(None))
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


def is_a(value: Any, kind: Any) -> bool:
    return issubclass(type(value), kind)  # `isinstance` would run a proxy's `__class__`.


def parts_of(value: Any) -> list[tuple[str, Any]]:
    return [*(registered(value) if is_a(value, nn.Module) else ()), *held(value)]


def registered(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for table in tables_of(module):
        for name, value in list(table.items()):
            yield ("" if name == "_orig_mod" else f".{name}"), value  # torch.compile's wrapper


def held(value: Any, depth: int = 3) -> list[tuple[str, Any]]:
    """Its items and attributes that may lead to a tensor, each with the step that leads there."""
    parts = [part for part in items(value, MOST_ITEMS) if part[0] != UNNAMED]
    # A long container is all of a kind, so a data set of plain values is passed over.
    is_long = len(parts) >= (256 if is_a(value, dict) else 32)
    if is_long and not (_has_tensors(parts[0][1], depth) or _has_tensors(parts[-1][1], depth)):
        parts = []
    hidden = _MODULE_INTERNALS if is_a(value, nn.Module) else ()
    parts += [(f".{name}", item) for name, item in attributes(value).items() if name not in hidden]
    return [part for part in parts if not is_a(part[1], OPAQUE)]


def stored_tensors(value: Any, depth: int = 4) -> list[Tensor]:
    """Those that it holds as data, outside any module."""
    parts = held(value)[:32] if depth and not is_a(value, (Tensor, nn.Module)) else []
    inner = [tensor for _, part in parts for tensor in stored_tensors(part, depth - 1)]
    return [value] if is_a(value, Tensor) else inner


def items(value: Any, most: int) -> list[tuple[str, Any]]:
    """What a container holds, each with its step: `[0]`, `['key']` or a named tuple's `.field`."""
    if is_a(value, dict):
        pairs = _first(dict.items, value, most)
        return [(f"[{key!r}]" if type(key) in (str, int) else UNNAMED, x) for key, x in pairs]
    for sequence in (list, tuple, deque):
        if is_a(value, sequence):
            fields = dict(enumerate(getattr(type(value), "_fields", ())))
            numbered = enumerate(_first(sequence.__iter__, value, most))
            return [(f".{fields[i]}" if i in fields else f"[{i}]", x) for i, x in numbered]
    return []


def cells(function: FunctionType) -> dict[str, CellType]:
    """The variables of its closure that are set."""
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell for name, cell in pairs if cell != CellType()}


def _first(iterate: Any, container: Any, count: int) -> list[Any]:
    """Made and read in one call of C, during which no other thread can change the container."""
    return list(islice(chain.from_iterable(map(iterate, [container])), count))


def _has_tensors(value: Any, depth: int) -> bool:
    if is_a(value, (Tensor, nn.Module)):
        return True
    parts = held(value, depth - 1)[:16] if depth and not is_a(value, OPAQUE) else []
    return any(_has_tensors(part, depth - 1) for _, part in parts)


def attributes(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and slots. For a function of the user's, what it has captured."""
    if is_a(value, FunctionType):
        captured = cells(value) if OWNERS[value.__code__.co_filename] is USER else {}
        return {name: cell.cell_contents for name, cell in captured.items() if name != "self"}
    if is_a(value, partial):
        return {"args": value.args, "keywords": value.keywords}
    found: dict[str, Any] = {}
    with suppress(Exception):  # It has none, or makes them up.
        found = dict(object.__getattribute__(value, "__dict__"))
    for name, slot in _slots(value):
        with suppress(AttributeError):
            found[name] = slot.__get__(value)
    return found


def _slots(value: Any) -> Iterator[tuple[str, MemberDescriptorType]]:
    for members in map(vars, type(value).__mro__):
        if members.get("__slots__"):
            yield from (pair for pair in members.items() if type(pair[1]) is MemberDescriptorType)
