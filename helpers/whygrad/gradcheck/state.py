"""Find what a call can reach, name its tensors, and put everything back afterwards."""

import random
from collections import UserDict, deque
from collections.abc import Callable, Iterable
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from ..source.sites import OWNERS, USER

OPAQUE = (int, float, str, bytes, type(None), type, ModuleType)
REGISTRIES = ("_parameters", "_buffers", "_modules")  # Users say `net.weight`.
STATEFUL: tuple[type, ...] = (
    nn.Module,
    torch.optim.Optimizer,
    Distribution,
    SimpleNamespace,
    UserDict,
)
STATEFUL += (torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler)


class State:
    """A snapshot of attributes, containers and random generators. It copies no tensor."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.named: dict[int, tuple[str, Tensor]] = {}
        self.slots: list[tuple[Callable[[Any], None], Any]] = []  # a setter, and its old value
        self.undo: list[Callable[[], Any]] = [partial(random.setstate, random.getstate())]
        self.undo.append(partial(np.random.set_state, np.random.get_state()))
        # An argument's parts are its state too, such as the layers of a library's cache.
        self.homes = {type(root).__module__ for root in roots.values() if hasattr(root, "__dict__")}
        pending, seen = [("", torch.default_generator), *roots.items()], {}
        pending += [("", generator) for generator in torch.cuda.default_generators]
        for index, (name, item) in enumerate(pending):  # Breadth first gives the shortest names.
            if not isinstance(item, OPAQUE) and id(item) not in seen:
                seen[id(item)] = item
                pending += self._visit(name, item, given=index <= len(roots))

    def restore(self) -> None:
        for undo in self.undo:
            undo()
        for assign, value in self.slots:
            assign(value)

    def _visit(self, name: str, item: Any, given: bool) -> Iterable[tuple[str, Any]]:
        if isinstance(item, Tensor):
            self.named[id(item)] = name, item
        elif isinstance(item, torch.Generator):
            self.undo.append(partial(item.set_state, item.get_state()))
        elif isinstance(item, np.random.Generator):
            self.undo.append(partial(setattr, bits := item.bit_generator, "state", bits.state))
        elif isinstance(item, FunctionType):
            yield from self._variables(item)
        elif isinstance(item, MethodType):
            yield from [(name, item.__self__), (name, item.__func__)]
        elif isinstance(item, partial):
            yield from [(name, item.func), ("args", item.args), *item.keywords.items()]
        elif isinstance(item, (dict, list, tuple, deque)):
            parts = self._keep(item) if not isinstance(item, tuple) else dict(enumerate(item))
            yield from ((f"{name}[{key!r}]", value) for key, value in parts.items())
        elif given or self._is_ours_to_reset(item):
            parts = {key: getattr(item, key, None) for key in getattr(item, "__slots__", ())}
            parts |= self._keep(getattr(item, "__dict__", {}), always=True)
            for key in REGISTRIES if isinstance(item, nn.Module) else ():
                box = parts.pop(key, None) or getattr(item, key)  # A traced module hides its own.
                parts |= self._keep(box) if isinstance(box, dict) else dict(box.items())
                tensors = [(k, v) for k, v in box.items() if isinstance(v, Tensor)]
                self.slots += [(partial(box.__setitem__, k), v) for k, v in tensors]
            yield from ((f"{name}.{key}".lstrip("."), value) for key, value in parts.items())
            yield name, getattr(type(item), "forward", None)

    def _is_ours_to_reset(self, item: Any) -> bool:
        """Other libraries' objects, such as loggers and widgets, are not."""
        if isinstance(item, STATEFUL) or _is_users(type(item).__init__):
            return True
        parts = getattr(item, "__dict__", {}).values()
        return type(item).__module__ in self.homes or any(isinstance(p, Tensor) for p in parts)

    def _keep(self, box: Any, always: bool = False) -> dict[Any, Any]:
        def refill() -> None:  # A plain tally or log of numbers is left to the user.
            if not (box or old):
                return
            now = list(box.values() if isinstance(box, dict) else box)
            tally = not always and now and all(isinstance(value, OPAQUE) for value in now)
            if not tally and list(map(id, now)) != list(map(id, old.values())):
                box.clear()
                box.update(old) if isinstance(box, dict) else box.extend(old.values())

        old = dict(box.items() if isinstance(box, dict) else enumerate(box))
        self.undo.append(refill)
        return old

    def _variables(self, function: FunctionType) -> Iterable[tuple[str, Any]]:
        """What a function sees besides its arguments: its closure, globals and defaults."""
        codes, scope, found = [function.__code__], function.__globals__, []
        for name, cell in zip(codes[0].co_freevars, function.__closure__ or (), strict=True):
            if cell != CellType():
                found.append((name, partial(setattr, cell, "cell_contents"), cell.cell_contents))
        for code in codes if _is_users(function) else ():
            codes += [const for const in code.co_consts if isinstance(const, type(code))]
            names = [name for name in code.co_names if name in scope]
            found += [(name, partial(scope.__setitem__, name), scope[name]) for name in names]
        carried = (Tensor, tuple, type(None))  # A hidden state, say.
        self.slots += [(assign, value) for _, assign, value in found if isinstance(value, carried)]
        return [(name, value) for name, _, value in found] + [("defaults", function.__defaults__)]


def _is_users(function: Any) -> bool:
    return not hasattr(function, "__code__") or OWNERS[function.__code__.co_filename] is USER
