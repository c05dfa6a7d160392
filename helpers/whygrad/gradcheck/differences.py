"""Compare autograd with central differences, along one random direction per tensor."""

import math
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge as edge  # Given edges, backward keeps our mode.

from ..compat.functions import custom_nodes
from ..compat.nodes import Node, sequence_of
from ..graph import nodes as graph
from ..graph.calls import is_real
from .rerun import Rerun


class Unmeasurable(Exception):
    """Finite differences can say nothing about this call."""


class Probe(NamedTuple):
    noise: float  # what rounding alone adds to the slope
    slope: float  # by central differences
    bend: float  # how far the two one-sided slopes differ


class Gradients:
    """Autograd's gradients of a random mix of the outputs.

    With `guarded`, a custom Function's backward gets a copy of its incoming gradient, and
    `writers` lists the nodes that wrote into theirs.
    """

    def __init__(
        self, rerun: Rerun, order: int, offset: dict[int, Tensor], guarded: bool = False
    ) -> None:
        self.rerun, self.order, self.offset, self.guarded = rerun, order, offset, guarded
        self.generator = torch.Generator().manual_seed(0xD1FF + len(offset))  # Not the user's 0.
        self.writers: list[Node] = []
        with rerun.run([offset]) as raw, ExitStack() as undo:
            self.nodes = graph.walk(graph.node_of(tensor) for tensor in raw)
            older = any(0 <= sequence_of(node) < rerun.start for node in self.nodes)
            if older or any(id(leaf) in rerun.named for leaf in graph.leaves(self.nodes)):
                raise Unmeasurable("a tensor reaches the output through code that we cannot enter")
            outputs = self._outputs(raw)
            self.base = [y.detach().clone() for y in outputs]
            self.weights = [self._weight(y) * y.isfinite() for y in self.base]
            self.leaves, self.cuts = rerun.leaves, dict(rerun.cuts)
            self.in_forward = len(rerun.calls or ())
            for leaf in self.leaves.values():
                leaf.grad = None
            for node in custom_nodes(self.nodes) if guarded else ():
                self._guard(node, undo)
            pairs = zip(outputs, self.weights, strict=True)
            live = {edge(y): weight for y, weight in pairs if y.requires_grad}
            with rerun:
                torch.autograd.backward(list(live), list(live.values()), retain_graph=True)
        self.grads = {k: t.grad.to_dense() for k, t in self.leaves.items() if t.grad is not None}
        self.names = {key: name for key, (name, _) in rerun.named.items()}
        self.broken = {key for key, grad in self.grads.items() if not grad.isfinite().all()}

    def _weight(self, output: Tensor) -> Tensor:
        """That of a mean, so that nothing overflows here that would not in the user's own loss."""
        return torch.full_like(output, 1 / max(output.numel(), 1))

    def _guard(self, node: Node, undo: ExitStack) -> None:
        pairs: list[tuple[Any, Any]] = []

        def hand_over_copies(grads: Any) -> Any:
            pairs[:] = [(grad, None if grad is None else grad.clone()) for grad in grads]
            return tuple(copy for _, copy in pairs)

        def compare(*_: Any) -> None:
            if not all(grad is None or same(grad, copy) for grad, copy in pairs):
                self.writers.append(node)
            pairs.clear()

        undo.enter_context(node.register_prehook(hand_over_copies))
        undo.enter_context(node.register_hook(compare))

    def _outputs(self, raw: list[Tensor]) -> list[Tensor]:
        """The outputs to differentiate, as real tensors; at second order, their gradients."""
        outputs = _as_real([y for y in raw if y.requires_grad] or raw)
        if self.order == 1 or not any(y.requires_grad for y in outputs):
            return outputs
        # The incoming gradient varies too, as it does in the middle of a network.
        mix = [torch.arange(y.numel()).cos().to(y).view(y.shape) * (2 + y.tanh()) for y in outputs]
        ends: Any = [list(map(edge, group)) for group in (outputs, self.rerun.leaves.values())]
        with self.rerun:
            grads = torch.autograd.grad(ends[0], ends[1], mix, create_graph=True, allow_unused=True)
        return _as_real([grad for grad in grads if grad is not None])


class Point(Gradients):
    """The gradients in a wide dtype, and the means to test them."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        eps = max([self.rerun.eps, *(torch.finfo(y.dtype).eps for y in self.base)])
        if not any(u.any() for u in self.weights):
            raise Unmeasurable("nothing to check: the output holds no finite floating-point tensor")
        if eps > 1e-6:
            raise Unmeasurable("an op returns half precision, too coarse for finite differences")
        size = math.hypot(*(float(y.nan_to_num(0, 0, 0).norm()) for y in self.base))
        self.rounding, self.signal = 2 * eps * size, 2 * eps**0.5 * size
        self.exact, self.tolerance = (3e-5, 1e-3) if eps > 1e-10 else (1e-6, 1e-4)
        self.shortest, self.longest = (1e-3, 1e-2) if eps > 1e-10 else (1e-8, 1e-4)

    def _weight(self, output: Tensor) -> Tensor:
        """Never 1, which would hide a backward that ignores its incoming gradient."""
        return (noise := self.noise(output)).add(noise.sign())

    def noise(self, like: Tensor) -> Tensor:
        dtype = torch.cfloat if like.is_complex() else torch.float  # Far faster than float64.
        return torch.randn(like.shape, generator=self.generator, dtype=dtype, device="cpu").to(like)

    def direction(self, key: int) -> tuple[Tensor, float, float, float]:
        """A random move: the change it typically makes, autograd's prediction, and its length."""
        leaf = self.leaves[key]
        size = self.rerun.named[key][1].detach().to(leaf.device).abs().float()
        size = size.nan_to_num_(0, 0, 0).clamp_(min=min(float(size.mean()), 1.0) or 1.0)
        if key in self.rerun.padding:
            size[self.rerun.padding[key]] = 0
        grad = self.grads[key].nan_to_num(0, 0, 0) if key in self.grads else torch.zeros_like(leaf)
        scale = float((grad * size).norm())
        length = min(max(self.signal / scale if scale else 1, self.shortest), self.longest)
        move = self.noise(leaf).mul_(size).mul_(length)
        return move, scale * length, _dot(grad, move), length

    def changes(self, moves: dict[int, Tensor], step: float, frozen: Any = ()) -> list[Tensor]:
        """How the outputs change after a step, with the `frozen` cuts held at their old values."""
        frozen = {*frozen, *self.rerun.by_design}
        held = [(cut, old) for cut, old in self.cuts.items() if cut in frozen]
        with self.rerun.run([self.offset, {k: v * step for k, v in moves.items()}], held) as raw:
            pairs = zip(self._outputs(raw), self.base, strict=True)
            return [(y.detach().reshape_as(old) - old).where(old.isfinite(), 0) for y, old in pairs]

    def probe(self, moves: dict[int, Tensor], step: float, frozen: Any = ()) -> Probe:
        try:
            up = sum(map(_dot, self.weights, self.changes(moves, step, frozen)))
            down = sum(map(_dot, self.weights, self.changes(moves, -step, frozen)))
        except Exception:  # The step left the function's domain, or changed a shape.
            up = down = math.nan
        return Probe(self.rounding / step, (up - down) / (2 * step), abs(up + down) / step)


def same(a: Tensor, b: Tensor, rtol: float = 0) -> bool:
    return a.allclose(b.to(a.device).to(a.dtype), rtol, atol=0, equal_nan=True)


def _dot(a: Tensor, b: Tensor) -> float:
    return float(torch.vdot(a.flatten(), b.flatten().to(a.dtype)).real)


def _as_real(tensors: list[Tensor]) -> list[Tensor]:
    dense = [tensor.to_dense().resolve_conj() for tensor in tensors if is_real(tensor)]
    return [torch.view_as_real(tensor) if tensor.is_complex() else tensor for tensor in dense]
