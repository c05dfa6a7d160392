"""Run the user's call again and again on copies of its tensors. The originals are only read."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..compat.functions import in_custom_forward, intercept_custom_functions
from ..compat.modes import is_traced, mode_stack, unobserved
from ..compat.nodes import next_sequence, sequence_of
from ..compat.tensors import is_borrowed, storage_of
from ..graph import calls
from ..graph.calls import is_real, tensors_in
from ..source.sites import Sites
from .state import LARGE, State

SINGLE = {torch.half: torch.float, torch.bfloat16: torch.float, torch.chalf: torch.cfloat}
DOUBLE = {t: torch.promote_types(t, torch.double) for t in (*SINGLE, torch.float, torch.cfloat)}
CASTS = ("half", "bfloat16", "float", "chalf", "cfloat")


class Rerun(TorchFunctionMode):
    def __init__(self, fn: Any, args: Any, kwargs: Any, roots: dict[str, Any]) -> None:
        self.call, self.state, self.sites = (fn, args, kwargs), State(roots | {"": fn}), Sites()
        self.named = self.state.named
        self.used = set(State(roots).named)  # A closure may reach tensors that it never uses.
        inputs = {name: x for name, x in roots.items() if not isinstance(x, nn.Module)}
        self.given = set(State(inputs).named)
        self.first = True  # The first run finds the tensors that `State` could not.
        self.widen: dict[Any, Any] = {}  # from the user's dtypes to those of the copies
        self.to_cpu: set[str] = set()  # types of device that lack float64
        self.read_only: dict[int, bool] = {}  # by memory, for large constants such as a data set
        self.constants: list[str] = []  # outputs that could have a gradient, and do not
        self.writable = False  # Hand over non-leaves, for code that writes to its input.
        self.eps = 0.0  # of the coarsest dtype that a gradient passed through
        self.padding: dict[int, int] = {}  # embedding rows that take no gradient by design
        self.calls: list[Any] | None = None  # (op, site, node, args, kwargs), to find culprits
        self.by_design: set[Any] = set()  # cuts made by torch.nn itself

    @contextmanager
    def run(self, shifts: Any = (), replay: Any = ()) -> Iterator[list[Tensor]]:
        """Make the call with `shifts` added to its tensors. Backward belongs in the block."""
        self.start, self.replay = next_sequence(), {cut: iter(old) for cut, old in replay}
        self.leaves: dict[int, Tensor] = {}
        self.copies: dict[int, tuple[Tensor, Tensor]] = {}  # original and copy, by the id of either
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
                assign(self._substitute(value))
            fn, args, kwargs = self.call
            # A long list is probably data. The mode will copy whatever of it is used.
            args, kwargs = _map(self._substitute, (args, kwargs), longest=256)
            note = None if self.calls is None else self._note
            undo.enter_context(intercept_custom_functions(self, note))
            undo.enter_context(self._intercept(nn.Parameter, "nn.Parameter"))
            undo.enter_context(self._intercept(torch.autograd.Variable, "Variable"))
            with self:
                result = fn(*args, **kwargs)
            named = [(n, self._substitute(y)) for n, y in State({"output": result}).named.values()]
            self.constants = [n for n, y in named if is_real(y) and not y.requires_grad]
            yield [output for _, output in named]

    def _copy(self, tensor: Tensor, shifts: Any = ()) -> None:
        copy = sum(shifts, self._convert(tensor.detach()))
        copy = nn.Parameter(copy, False) if isinstance(tensor, nn.Parameter) else copy
        vars(copy).update(vars(tensor))
        if tensor.requires_grad:
            self.leaves[id(tensor)] = copy.requires_grad_()
            if not tensor.is_leaf or (self.writable and not isinstance(copy, nn.Parameter)):
                copy = torch.enable_grad()(copy.clone)()
        self.copies[id(tensor)] = self.copies[id(copy)] = tensor, copy

    def _convert(self, tensor: Tensor) -> Tensor:
        moved = tensor.cpu() if tensor.device.type in self.to_cpu else tensor
        return moved.to(self.widen.get(tensor.dtype), copy=moved is tensor)

    def _substitute(self, value: Any) -> Any:
        if isinstance(value, Tensor) and (key := id(value)) not in self.copies:
            if self.first and sequence_of(value.grad_fn) < self.start and not is_traced():
                self.named.setdefault(key, (f"<tensor {list(value.shape)}>", value))
            if key in self.named and value.numel() > LARGE and not value.requires_grad:
                self.read_only.setdefault(_memory(value), not self.state.has_torchscript)
            if self._is_shared(value):
                return value
            if key in self.named:
                self._copy(value)
            elif value.dtype in self.widen and not in_custom_forward():  # From NumPy, say.
                self.copies[key] = value, self._convert(value)
                self.eps = max(self.eps, torch.finfo(value.dtype).eps * value.requires_grad)
        return self.copies[id(value)][1] if id(value) in self.copies else value

    def _is_shared(self, tensor: Tensor) -> bool:
        """Is it a large constant that we read where it lies, so as to copy only the rows in use?"""
        return tensor.numel() > LARGE and self.read_only.get(_memory(tensor), False)

    def _copy_shared(self, call: calls.Call, args: Any, kwargs: Any) -> None:
        """Before a call that may write to a large constant, or that mixes it with wider tensors."""
        inputs = [*map(self._substitute, tensors_in((*args, *kwargs.values())))]
        exposed = inputs if call.name in calls.TO_NUMPY else []
        for tensor in map(self._substitute, calls.targets(call, args, kwargs) + exposed):
            if _memory(tensor) in self.read_only:
                self.read_only[_memory(tensor)] = False
                self._copy(tensor)
        if any(tensor.dtype in self.widen.values() for tensor in inputs):
            for tensor in inputs:
                if tensor.dtype in self.widen and self._is_shared(tensor):
                    self._copy(tensor)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op, kwargs = getattr(func, "custom", func), kwargs or {}
        call = calls.CALLS[func] if op is func else calls.named(op.__name__)
        name = call.name.lstrip(".") if call else ""
        if name in CASTS:
            func, args = Tensor.to, (args[0], getattr(torch, name))
        # A view's dtype reinterprets bits.
        swap = self._substitute if name == "view" else self._wider
        args, kwargs = _map(swap, (args, kwargs))
        if call and self.read_only:
            self._copy_shared(call, args, kwargs)
            args, kwargs = _map(swap, (args, kwargs))
        inputs = tensors_in((*args, *kwargs.values()))
        self.used.update(id(self.copies[id(t)][0]) for t in inputs if id(t) in self.copies)
        if name == "embedding" and kwargs.get("padding_idx") is not None:
            self.padding[id(self.copies.get(id(args[1]), [None])[0])] = kwargs["padding_idx"]
        operands = tensors_in((*args[call.operands], *kwargs.values())) if call else []
        live = any(t.requires_grad for t in operands) and not is_traced()
        saved = _map(_snapshot, (args, kwargs)) if live and self.calls is not None else None
        result = func(*args, **kwargs)
        if type(result) is torch.dtype and any(map(self._is_shared, inputs)):
            return self._wider(result)
        outputs = self._made(result)
        if live and name in calls.SOURCES and outputs and outputs[0].is_leaf:
            # `torch.tensor([a, b], requires_grad=True)`
            return result if any(result is x for x in operands) else self._cut(name, result)
        if tracked := [t for t in outputs if t.requires_grad]:
            self.eps = max(self.eps, torch.finfo(tracked[0].dtype).eps)
            if saved:
                self._note(op, tracked[0].grad_fn, *saved, copied=True)
        elif live and (name in calls.ESCAPES or any(map(is_real, outputs))):
            return result if in_custom_forward() else self._cut(name, result)
        return result

    def _made(self, result: Any) -> list[Tensor]:
        """Tell the call's own tensors from older ones, which the first run is looking for."""
        tensors = tensors_in([result])
        self.copies |= {id(t): (t, t) for t in tensors if self.first and id(t) not in self.copies}
        return tensors

    def _intercept(self, wrapper: Any, name: str) -> Any:
        """`nn.Parameter(h)` and `Variable(h)` cut the graph by a call that no mode sees."""
        original = wrapper.__new__

        def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
            if self not in mode_stack():
                return original(cls, *args, **kwargs)
            with unobserved():
                args, kwargs = _map(self._substitute, (args, kwargs))
                data = args[0] if args else kwargs.get("data")
                if isinstance(data, Tensor) and data.requires_grad:
                    args = (self._cut(name, data.detach()), *args[1:])
                    kwargs.pop("data", None)
                self._made(leaf := original(cls, *args, **kwargs))
            return leaf

        return mock.patch.object(wrapper, "__new__", new)

    def _note(self, op: Any, node: Any, *arguments: Any, copied: bool = False) -> None:
        arguments = arguments if copied else _map(_snapshot, arguments)
        if self.calls is not None:
            self.calls.append((op, self.sites.of(sys._getframe()), node, *arguments))

    def _wider(self, value: Any) -> Any:
        if type(value) is torch.dtype:
            return self.widen.get(value, value)
        if type(value) in (torch.device, str) and str(value).partition(":")[0] in self.to_cpu:
            return torch.device("cpu")
        return self._substitute(value)

    def _cut(self, name: str, result: Any) -> Any:
        """Keep a value that left the graph, or replay the kept one, as autograd assumes."""
        frame = sys._getframe(2)
        cut = name + ("" if torch.is_grad_enabled() else " under no_grad"), self.sites.of(frame)
        if frame.f_globals.get("__name__", "").startswith("torch.nn.utils"):  # spectral_norm
            self.by_design.add(cut)
        self.cuts.setdefault(cut, []).append(deepcopy(result))
        return deepcopy(next(self.replay[cut], result)) if cut in self.replay else result


def _memory(tensor: Tensor) -> int:
    """`from_numpy` gives a new storage each time, on the same memory."""
    return tensor.untyped_storage().data_ptr() if is_borrowed(tensor) else storage_of(tensor)


def _map(fn: Callable[[Any], Any], value: Any, longest: int = sys.maxsize) -> Any:
    if type(value) not in (tuple, list, dict) or len(value) > longest:
        return fn(value)
    if type(value) is dict:
        return {key: _map(fn, item, longest) for key, item in value.items()}
    return type(value)([_map(fn, item, longest) for item in value])


def _snapshot(value: Any) -> Any:
    if type(value) is not Tensor:
        return value
    return value.detach().clone().requires_grad_(value.requires_grad)
