"""Run the user's call again and again on float64 stand-ins. The originals are only ever read."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..compat.functions import in_custom_forward, intercept_custom_functions
from ..compat.modes import is_traced
from ..compat.nodes import next_sequence, sequence_of
from ..graph.calls import SOURCES, is_real, tensors_in
from ..source.sites import Sites
from .state import State

SINGLE = {torch.half: torch.float, torch.bfloat16: torch.float, torch.chalf: torch.cfloat}
DOUBLE = {t: torch.promote_types(t, torch.double) for t in (*SINGLE, torch.float, torch.cfloat)}
CASTS = ("half", "bfloat16", "float", "chalf", "cfloat")
EXITS = ("item", "__float__", "tolist")


class Rehearsal(TorchFunctionMode):
    def __init__(self, fn: Any, args: Any, kwargs: Any, roots: dict[str, Any]) -> None:
        self.call, self.state, self.sites = (fn, args, kwargs), State(roots | {"": fn}), Sites()
        self.named = self.state.named
        self.used = set(State(roots).named)  # A closure may reach tensors that it never uses.
        self.given = set(
            State({n: x for n, x in roots.items() if not isinstance(x, nn.Module)}).named
        )
        self.constants: list[str] = []  # outputs that could have a gradient, and do not
        self.widen: dict[Any, Any] = {}  # Empty in the first run, which finds hidden tensors.
        self.writable = False  # Hand over non-leaves, for code that writes to its input.
        self.eps = 0.0  # of the coarsest dtype that a gradient passed through
        self.padding: dict[int, int] = {}  # embedding rows that take no gradient by design
        self.calls: list[Any] | None = None  # (op, site, node, args, kwargs), kept for blame
        self.by_design: set[Any] = set()  # cuts made by torch.nn itself

    @contextmanager
    def run(self, shifts: Any = (), replay: Any = ()) -> Iterator[list[Tensor]]:
        """Make the call with `shifts` added to its tensors. Backward belongs in the block."""
        self.start, self.replay = next_sequence(), {cut: iter(old) for cut, old in replay}
        self.leaves: dict[int, Tensor] = {}
        self.twins: dict[int, tuple[Tensor, Tensor]] = {}  # by the id of either
        self.cuts: dict[Any, list[Any]] = {}  # values that left the graph, by op and site
        with ExitStack() as undo:
            undo.callback(self.state.restore)
            undo.callback(torch.set_default_dtype, default := torch.get_default_dtype())
            torch.set_default_dtype(self.widen.get(default, default))
            if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled.
                undo.enter_context(torch.compiler.set_stance("force_eager"))
            for key, (_, tensor) in self.named.items():
                if tensor.requires_grad:
                    self._copy(tensor, [shift[key] for shift in shifts if key in shift])
            for assign, value in self.state.slots:  # TorchScript and vmap bypass the mode.
                assign(self._twin(value))
            fn, args, kwargs = self.call
            args, kwargs = _map(self._twin, (args, kwargs))
            note = None if self.calls is None else self._note
            undo.enter_context(intercept_custom_functions(self, note))
            with self:
                result = fn(*args, **kwargs)
            outputs = [
                (name, self._twin(y)) for name, y in State({"output": result}).named.values()
            ]
            self.constants = [name for name, y in outputs if is_real(y) and not y.requires_grad]
            yield [tensor for _, tensor in outputs]

    def _copy(self, tensor: Tensor, shifts: Any = ()) -> None:
        twin = sum(shifts, tensor.detach().to(self.widen.get(tensor.dtype), copy=True))
        twin = nn.Parameter(twin, False) if isinstance(tensor, nn.Parameter) else twin
        vars(twin).update(vars(tensor))
        if tensor.requires_grad:
            self.leaves[id(tensor)] = twin.requires_grad_()
            if not tensor.is_leaf or (self.writable and not isinstance(twin, nn.Parameter)):
                twin = torch.enable_grad()(twin.clone)()
        self.twins[id(tensor)] = self.twins[id(twin)] = tensor, twin

    def _twin(self, value: Any) -> Any:
        if isinstance(value, Tensor) and (key := id(value)) not in self.twins:
            older = not self.widen and sequence_of(value.grad_fn) < self.start
            if key in self.named or (older and not is_traced()):
                self.named.setdefault(key, (f"<tensor {list(value.shape)}>", value))
                self._copy(value)
            elif value.dtype in self.widen and not in_custom_forward():  # From NumPy, say.
                self.twins[key] = value, value.to(self.widen[value.dtype])
                self.eps = max(self.eps, torch.finfo(value.dtype).eps * value.requires_grad)
        return self.twins[id(value)][1] if id(value) in self.twins else value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = getattr(func, "custom", func)
        name = op.__self__.__name__ if op.__name__ == "__get__" else op.__name__
        if name in CASTS:
            func, args = Tensor.to, (args[0], getattr(torch, name))
        swap = self._twin if name == "view" else self._wider  # A view's dtype reinterprets bits.
        args, kwargs = _map(swap, args), _map(swap, kwargs) if kwargs else {}
        inputs = tensors_in((*args, *kwargs.values()))
        self.used.update(id(self.twins[id(t)][0]) for t in inputs if id(t) in self.twins)
        if name == "embedding" and kwargs.get("padding_idx") is not None:
            self.padding[id(self.twins.get(id(args[1]), [None])[0])] = kwargs["padding_idx"]
        live = any(t.requires_grad for t in inputs) and not is_traced()
        saved = _map(_snapshot, (args, kwargs)) if live and self.calls is not None else None
        result = func(*args, **kwargs)
        outputs = tensors_in([result])
        self.twins |= {id(t): (t, t) for t in outputs if not self.widen and id(t) not in self.twins}
        if live and name in SOURCES and outputs and outputs[0].is_leaf and result is not args[0]:
            return self._cut(name, result)  # `torch.tensor([a, b], requires_grad=True)`
        if tracked := [t for t in outputs if t.requires_grad]:
            self.eps = max(self.eps, torch.finfo(tracked[0].dtype).eps)
            if saved:
                self._note(op, tracked[0].grad_fn, *saved, copied=True)
        elif live and (name in EXITS or any(map(is_real, outputs))) and not in_custom_forward():
            return result if "_like" in name or "new" in name else self._cut(name, result)
        return result

    def _note(self, op: Any, node: Any, *arguments: Any, copied: bool = False) -> None:
        arguments = arguments if copied else _map(_snapshot, arguments)
        if self.calls is not None:
            self.calls.append((op, self.sites.of(sys._getframe()), node, *arguments))

    def _wider(self, value: Any) -> Any:
        return self.widen.get(value, value) if type(value) is torch.dtype else self._twin(value)

    def _cut(self, name: str, result: Any) -> Any:
        """Keep a value that left the graph, or replay the kept one, as autograd assumes."""
        frame = sys._getframe(2)
        cut = name + ("" if torch.is_grad_enabled() else " under no_grad"), self.sites.of(frame)
        if frame.f_globals.get("__name__", "").startswith("torch.nn.utils"):  # spectral_norm
            self.by_design.add(cut)
        self.cuts.setdefault(cut, []).append(deepcopy(result))
        return deepcopy(next(self.replay[cut], result)) if cut in self.replay else result


def _map(fn: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)([_map(fn, item) for item in value])
    return {k: _map(fn, v) for k, v in value.items()} if type(value) is dict else fn(value)


def _snapshot(value: Any) -> Any:
    return (
        value.detach().clone().requires_grad_(value.requires_grad)
        if type(value) is Tensor
        else value
    )
