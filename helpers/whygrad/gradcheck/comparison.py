"""Run two ways of computing gradients from the same state, and compare what they give."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from ..compat.tensors import set_version, version_of
from ..graph import nodes as graph
from .rerun import DOUBLE
from .results import Row
from .state import LARGE, State


def compare(first: Callable[[], Any], second: Callable[[], Any], params: graph.Params) -> list[Row]:
    named = dict(graph.named_tensors(params))
    if inner := [name for name, tensor in named.items() if not tensor.is_leaf]:
        raise ValueError(f"{inner[0]} is not a leaf tensor, so backward fills no .grad for it")
    state = State({"params": params, "first": first, "second": second})
    a, b = (_gradients(way, named, state) for way in (first, second))
    top = max((float(g.nan_to_num(0, 0, 0).norm()) for g in (*a.values(), *b.values())), default=0)
    return [_row(n, a.get(n), b.get(n), t.dtype, top) for n, t in named.items() if n in a or n in b]


def _gradients(way: Callable[[], Any], named: dict[str, Tensor], state: State) -> dict[str, Tensor]:
    with ExitStack() as undo:
        undo.callback(state.restore)
        # Optimizers and moving averages keep tensors in the shape of a parameter.
        shapes = {x.size() for _, x in state.named.values() if x.requires_grad and not is_lazy(x)}
        for name, x in state.named.values():
            if is_lazy(x) or x.is_inference() or not x.is_leaf:
                continue
            if x.numel() <= LARGE or x.size() in shapes or id(x) in state.buffers:
                _protect(x, undo)
            else:
                undo.callback(_refuse_overwritten, name, x, version_of(x))
        if (loss := way()) is not None and not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise TypeError("each callable must return a scalar loss, or None after its backward")
        if loss is not None and loss.requires_grad:
            for leaf in graph.leaves(graph.walk([graph.node_of(loss)])):
                if id(leaf) not in state.named:
                    _protect(leaf, undo)
            loss.backward(retain_graph=True)  # The two losses may share a graph.
        grads = {
            name: t.grad.detach().to_dense() for name, t in named.items() if t.grad is not None
        }
        return {name: g.cpu().to(DOUBLE.get(g.dtype), copy=True) for name, g in grads.items()}


def _protect(tensor: Tensor, undo: ExitStack) -> None:
    """Clear `.grad` now. Later put it back, with the values that an optimizer may have changed."""
    if tensor.layout == torch.strided and 0 not in tensor.stride():
        data, values = tensor.data, tensor.detach().clone()
        undo.callback(set_version, tensor, version_of(tensor))
        undo.callback(lambda: setattr(tensor, "data", data.copy_(values)))
    undo.callback(setattr, tensor, "grad", tensor.grad)
    undo.callback(tensor.requires_grad_, tensor.requires_grad)
    tensor.grad = None


def _refuse_overwritten(name: str, tensor: Tensor, version: int | None) -> None:
    if version_of(tensor) != version:
        raise ValueError(f"{name} was overwritten, and is too large to put back; write to a clone")


def _row(name: str, a: Tensor | None, b: Tensor | None, dtype: torch.dtype, top: float) -> Row:
    x, y = (torch.zeros(()) if grad is None else grad for grad in (a, b))
    eps, gap = torch.finfo(dtype).eps, float((x - y).norm())
    if not math.isfinite(gap):
        return Row(name, "fail", None, "a gradient is not finite")
    error = gap / (max(float(x.norm()), float(y.norm())) or 1.0)
    if error <= max(min(1000 * eps, 0.02), 1e-9):
        return Row(name, "pass", error)
    if a is None or b is None:
        return Row(
            name, "fail", error, f"no gradient from the {'first' if a is None else 'second'}"
        )
    if gap <= min(10 * eps, 1e-3) * top:  # Such as a bias before BatchNorm.
        return Row(name, "pass", None, "within the rounding of the largest gradient")
    factor = float((x.conj() * y).sum().real / x.norm() ** 2)
    scaled = (y - factor * x).norm() < 1e-4 * y.norm()
    return Row(name, "fail", error, f"the second is {factor:.3g} times the first" if scaled else "")
