"""Read what a Python object holds, without running any method of the user's."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from torch import Tensor, nn

from ..source.sites import OWNERS, USER

MOST_ITEMS = 2_000
OPAQUE = (type, ModuleType, str, bytes, int, float, type(None))
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


def is_a(value: Any, kind: Any) -> bool:
    return issubclass(type(value), kind)  # `isinstance` would run a proxy's `__class__`.


def parts_of(value: Any) -> list[tuple[str, Any]]:
    return [*(registered(value) if is_a(value, nn.Module) else ()), *held(value)]


def registered(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for table in ("_parameters", "_buffers", "_modules"):
        for name, value in dict(vars(module).get(table) or {}).items():
            yield ("" if name == "_orig_mod" else f".{name}"), value  # torch.compile's wrapper


def held(value: Any, depth: int = 3) -> list[tuple[str, Any]]:
    """Its items and attributes, each with the step that leads there: `[0]` or `.name`."""
    parts: list[tuple[str, Any]] = []
    if is_a(value, dict):
        items = _first(dict.items, value, MOST_ITEMS)
        if (
            len(items) < 256
            or _has_tensors(items[0][1], depth)
            or _has_tensors(items[-1][1], depth)
        ):
            parts = [(f"[{key!r}]", item) for key, item in items if type(key) in (str, int)]
    for sequence in (list, tuple, deque):
        items = _first(sequence.__iter__, value, MOST_ITEMS) if is_a(value, sequence) else []
        # A long sequence is all of a kind, so a data set of plain values is passed over.
        if items and (
            len(items) < 32 or _has_tensors(items[0], depth) or _has_tensors(items[-1], depth)
        ):
            fields = dict(enumerate(getattr(type(value), "_fields", ())))  # of a named tuple
            parts = [(f".{fields[i]}" if i in fields else f"[{i}]", x) for i, x in enumerate(items)]
    hidden = _MODULE_INTERNALS if is_a(value, nn.Module) else ()
    parts += [(f".{name}", item) for name, item in _attributes(value).items() if name not in hidden]
    return [part for part in parts if not is_a(part[1], OPAQUE)]


def _first(iterate: Any, container: Any, count: int) -> list[Any]:
    """Made and read in one call of C, during which no other thread can change the container."""
    return list(islice(chain.from_iterable(map(iterate, [container])), count))


def _has_tensors(value: Any, depth: int) -> bool:
    if is_a(value, (Tensor, nn.Module)):
        return True
    parts = held(value, depth - 1)[:16] if depth and not is_a(value, OPAQUE) else []
    return any(_has_tensors(part, depth - 1) for _, part in parts)


def _attributes(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and slots. For a function, what it has captured."""
    found: dict[str, Any] = {}
    if is_a(value, FunctionType):
        code, cells = value.__code__, value.__closure__ or ()
        for name, cell in zip(code.co_freevars, cells, strict=True):
            if OWNERS[code.co_filename] is USER and name != "self":
                with suppress(ValueError):  # It is not set yet.
                    found[name] = cell.cell_contents
        return found
    if is_a(value, partial):
        return {"args": value.args, "keywords": value.keywords}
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
