"""Find what a call can reach, name its tensors, and put everything back afterwards."""

import random
from collections import UserDict, deque
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, optim
from torch.distributions import Distribution

from ..compat.modules import tables_of
from ..graph import objects
from ..graph.objects import OPAQUE
from ..source.sites import OWNERS, USER

# A constant tensor or a container that is larger than this is taken for data, and not copied.
LARGE, MOST_ITEMS = 2**20, 20_000
CONTAINERS = (dict, list, tuple, deque)
STATEFUL = (nn.Module, optim.Optimizer, optim.lr_scheduler.LRScheduler, torch.amp.GradScaler)
HOLDERS = (Distribution, SimpleNamespace, UserDict)


class State:
    """A snapshot of attributes, containers and random generators. It copies no tensor."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.named: dict[int, tuple[str, Tensor]] = {}
        self.buffers: set[int] = set()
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
        scripted = (torch.jit.ScriptModule, torch.jit.ScriptFunction)
        self.has_torchscript = any(isinstance(item, scripted) for item in seen.values())
        for device in {tensor.device for _, tensor in self.named.values()}:
            module: Any = getattr(torch, device.type, None)
            if hasattr(module, "get_rng_state"):  # MPS, say.
                old = module.get_rng_state(device)
                self.undo.append(partial(module.set_rng_state, old, device))

    def restore(self) -> None:
        for undo in self.undo:
            undo()
        for assign, value in self.slots:
            assign(value)

    def _visit(self, name: str, item: Any, given: bool) -> Iterator[tuple[str, Any]]:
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
        elif isinstance(item, CONTAINERS):
            if len(item) <= MOST_ITEMS:
                self._keep(item)
                yield from ((name + step, part) for step, part in objects.items(item, MOST_ITEMS))
        elif given or self._is_ours_to_reset(item):
            self._keep(getattr(item, "__dict__", {}), always=True)
            parts = [(f".{key}", part) for key, part in objects.attributes(item).items()]
            if isinstance(item, nn.Module):  # Users say `net.weight`, not `net._parameters[...]`.
                parts[:0] = objects.registered(item)
                self.buffers.update(map(id, item.buffers(recurse=False)))
                for table in tables_of(item):
                    tensors = [(k, v) for k, v in table.items() if isinstance(v, Tensor)]
                    self.slots += [(partial(table.__setitem__, k), v) for k, v in tensors]
            yield from (((name + step).lstrip("."), part) for step, part in parts)
            yield name, getattr(type(item), "forward", None)

    def _is_ours_to_reset(self, item: Any) -> bool:
        """Other libraries' objects, such as loggers and widgets, are not."""
        if isinstance(item, STATEFUL + HOLDERS) or _is_users(type(item).__init__):
            return True
        parts = objects.attributes(item).values()
        return type(item).__module__ in self.homes or any(isinstance(p, Tensor) for p in parts)

    def _keep(self, box: Any, always: bool = False) -> None:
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

    def _variables(self, function: FunctionType) -> list[tuple[str, Any]]:
        """What a function sees besides its arguments: its closure, globals and defaults."""
        codes, scope = [function.__code__], function.__globals__
        found: list[tuple[str, Callable[[Any], None], Any]] = [
            (name, partial(setattr, cell, "cell_contents"), cell.cell_contents)
            for name, cell in objects.cells(function).items()
        ]
        for code in codes if _is_users(function) else ():
            codes += [const for const in code.co_consts if isinstance(const, type(code))]
            names = [name for name in code.co_names if name in scope]
            found += [(name, partial(scope.__setitem__, name), scope[name]) for name in names]
        carried = (Tensor, tuple, type(None))  # A hidden state, say.
        self.slots += [(assign, value) for _, assign, value in found if isinstance(value, carried)]
        return [(name, value) for name, _, value in found] + [("defaults", function.__defaults__)]


def _is_users(function: Any) -> bool:
    return not hasattr(function, "__code__") or OWNERS[function.__code__.co_filename] is USER
