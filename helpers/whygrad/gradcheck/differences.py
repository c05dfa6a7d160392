"""Compare autograd with central differences, along one random direction per tensor."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge as edge  # Given edges, backward keeps our mode.

from ..compat.nodes import sequence_of
from ..graph import nodes as graph
from ..graph.calls import is_real
from .rehearsal import Rehearsal


class Unmeasurable(Exception):
    """Finite differences can say nothing about this call."""


class Probe(NamedTuple):
    noise: float  # what rounding alone adds to the slope
    slope: float  # by central differences
    bend: float  # how far the two one-sided slopes differ


class Point:
    """Autograd's gradients of a random mix of the outputs, and the means to test them."""

    def __init__(self, rehearsal: Rehearsal, order: int, offset: dict[int, Tensor]) -> None:
        self.rehearsal, self.order, self.offset = rehearsal, order, offset
        self.generator = torch.Generator().manual_seed(0xD1FF + len(offset))  # Not the user's 0.
        with rehearsal.run([offset]) as raw:
            self.nodes = graph.walk(graph.node_of(tensor) for tensor in raw)
            older = any(0 <= sequence_of(node) < rehearsal.start for node in self.nodes)
            if older or any(id(leaf) in rehearsal.named for leaf in graph.leaves(self.nodes)):
                raise Unmeasurable("a tensor reaches the output through code that we cannot enter")
            outputs = self._outputs(raw)
            self.base = [y.detach().clone() for y in outputs]
            # Never 1, which would hide a backward that ignores its incoming gradient.
            self.weights = [(u := self.noise(y)).add(u.sign()) * y.isfinite() for y in self.base]
            self.leaves, self.cuts = rehearsal.leaves, dict(rehearsal.cuts)
            self.in_forward = len(rehearsal.calls or ())
            for leaf in self.leaves.values():
                leaf.grad = None
            live = {
                edge(y): u for y, u in zip(outputs, self.weights, strict=True) if y.requires_grad
            }
            with rehearsal:
                torch.autograd.backward(list(live), list(live.values()), retain_graph=True)
        self.grads = {k: t.grad.to_dense() for k, t in self.leaves.items() if t.grad is not None}
        self.names = {key: name for key, (name, _) in rehearsal.named.items()}
        self.broken = {key for key, grad in self.grads.items() if not grad.isfinite().all()}
        eps = max([rehearsal.eps, *(torch.finfo(y.dtype).eps for y in self.base)])
        if not any(u.any() for u in self.weights):
            raise Unmeasurable("nothing to check: the output holds no finite floating-point tensor")
        if eps > 1e-6:
            raise Unmeasurable("an op returns half precision, too coarse for finite differences")
        size = math.hypot(*(float(y.nan_to_num(0, 0, 0).norm()) for y in self.base))
        self.rounding, self.signal = 2 * eps * size, 2 * eps**0.5 * size
        self.exact, self.tolerance = (3e-5, 1e-3) if eps > 1e-10 else (1e-6, 1e-4)
        self.shortest, self.longest = (1e-3, 1e-2) if eps > 1e-10 else (1e-8, 1e-4)

    def noise(self, like: Tensor) -> Tensor:
        dtype = torch.cfloat if like.is_complex() else torch.float  # Far faster than float64.
        return torch.randn(like.shape, generator=self.generator, dtype=dtype, device="cpu").to(like)

    def _outputs(self, raw: list[Tensor]) -> list[Tensor]:
        """The outputs to differentiate, as real tensors; at second order, their gradients."""
        outputs = _as_real([y for y in raw if y.requires_grad] or raw)
        if self.order == 1 or not any(y.requires_grad for y in outputs):
            return outputs
        # The incoming gradient varies too, as it does in the middle of a network.
        mix = [torch.arange(y.numel()).cos().to(y).view(y.shape) * (2 + y.tanh()) for y in outputs]
        ends: Any = [list(map(edge, group)) for group in (outputs, self.rehearsal.leaves.values())]
        with self.rehearsal:
            grads = torch.autograd.grad(ends[0], ends[1], mix, create_graph=True, allow_unused=True)
        return _as_real([grad for grad in grads if grad is not None])

    def direction(self, key: int) -> tuple[Tensor, float, float, float]:
        """A random move: the change it typically makes, autograd's prediction, and its length."""
        leaf, size = self.leaves[key], self.rehearsal.named[key][1].detach().abs().float()
        size = size.nan_to_num_(0, 0, 0).clamp_(min=min(float(size.mean()), 1.0) or 1.0)
        if key in self.rehearsal.padding:
            size[self.rehearsal.padding[key]] = 0
        grad = self.grads[key].nan_to_num(0, 0, 0) if key in self.grads else torch.zeros_like(leaf)
        scale = float((grad * size).norm())
        length = min(max(self.signal / scale if scale else 1, self.shortest), self.longest)
        move = self.noise(leaf).mul_(size).mul_(length)
        return move, scale * length, _dot(grad, move), length

    def changes(self, moves: dict[int, Tensor], step: float, frozen: Any = ()) -> list[Tensor]:
        """How the outputs change after a step, with the `frozen` cuts held at their old values."""
        held = [
            (cut, old)
            for cut, old in self.cuts.items()
            if cut in {*frozen, *self.rehearsal.by_design}
        ]
        with self.rehearsal.run(
            [self.offset, {k: v * step for k, v in moves.items()}], held
        ) as raw:
            pairs = zip(self._outputs(raw), self.base, strict=True)
            return [(y.detach().reshape_as(old) - old).where(old.isfinite(), 0) for y, old in pairs]

    def probe(self, moves: dict[int, Tensor], step: float, frozen: Any = ()) -> Probe:
        try:
            up = sum(map(_dot, self.weights, self.changes(moves, step, frozen)))
            down = sum(map(_dot, self.weights, self.changes(moves, -step, frozen)))
        except Exception:  # The step left the function's domain, or changed a shape.
            up = down = math.nan
        return Probe(self.rounding / step, (up - down) / (2 * step), abs(up + down) / step)


def _dot(a: Tensor, b: Tensor) -> float:
    return float(torch.vdot(a.flatten(), b.flatten().to(a.dtype)).real)


def _as_real(tensors: list[Tensor]) -> list[Tensor]:
    dense = [tensor.to_dense().resolve_conj() for tensor in tensors if is_real(tensor)]
    return [torch.view_as_real(tensor) if tensor.is_complex() else tensor for tensor in dense]
