"""Copy an autograd graph into a list of plain ops, which can then be folded in many ways."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..compat.nodes import Node, output_shapes, overwrite_in, saved_tensors, sequence_of
from ..compat.sharding import note_sharded, shard_and_copy
from ..compat.tensors import version_of
from ..graph.nodes import Params, flat_nodes, named_tensors, op_name, refuse_state_dict, walk
from ..graph.norms import measure
from .outline import IN_CHECKPOINT, Leaf, Path, Shape


class Mark(NamedTuple):
    """A caption on a node or a tensor."""

    target: Node | Tensor
    caption: str
    stopped_backward: bool = False  # The failed pass raised here.


Marks = Sequence[Mark | tuple[Node | Tensor, str]]
Cuts = Sequence[tuple[Node | Tensor, Node | None, str]]


@dataclass(eq=False, slots=True, repr=False)
class Op:
    name: str
    shape: Shape
    inputs: "list[Op | Leaf]"
    losses: int = 0  # one bit for each loss that reaches it
    freed: bool | None = None  # None if it saved nothing
    overwritten: bool = False
    flat: bool = False  # Its derivative is zero.
    title: str = ""  # the user's name for what it made
    captions: tuple[str, ...] = ()


class OpGraph:
    """The ops behind groups of losses, in forward order, with the user's names for them."""

    def __init__(
        self, roots: Mapping[str, list], params: Params | None, marks: Marks = (), cuts: Cuts = ()
    ) -> None:
        self.nodes: dict[Node, Op | Leaf] = {}
        self.kinds: dict[Path, str] = {}
        self._names: dict[Tensor, list[Leaf]] = {}  # A tied weight has several.
        named = list(self._name(params, ("",) if isinstance(params, nn.Module) else (), set()))
        for path, tensor in named:
            if tensor.is_leaf:
                self._names.setdefault(tensor, []).append(_leaf(tensor, path))
        self._known = len(self._names)
        self._inner = {tensor: ".".join(path) for path, tensor in named if not tensor.is_leaf}
        cuts = [(a, _consumer(b, roots), caption) for a, b, caption in cuts]
        ends = [end for group in roots.values() for end in group] + list(self._inner)
        ends += [item[0] for item in (*marks, *cuts)] + [cut[1] for cut in cuts]
        self._copy(dict.fromkeys(n for n in map(_node, ends) if not isinstance(n, Tensor)))
        self.ops = [op for op in self.nodes.values() if isinstance(op, Op)]
        self._title_inner_tensors(roots)
        self._stops = set()  # where a backward pass raised
        for target, caption, stopped_backward in starmap(Mark, marks):
            (marked := self._find(target)).captions += (caption,)
            if stopped_backward or getattr(marked, "overwritten", False):
                self._stops.add(marked)
        self.cuts = [(self._find(a), b and self._find(b), caption) for a, b, caption in cuts]
        self.roots = {
            name: [self._find(x) for x in group if getattr(x, "requires_grad", x is not None)]
            for name, group in roots.items()
        }
        self.notes: dict[str, list[str]] = {}  # Captions on a loss's last op go on the loss.
        for name, last in ((name, group[0]) for name, group in self.roots.items() if group):
            if isinstance(last, Op) and (last.captions or last.title == name):
                self.notes[name], last.captions, last.title = list(last.captions), (), ""
        self._follow_losses()
        self.leaves = list(self._place_leaves())
        del self._names, self._inner

    def state_of(self, item: Op | Leaf) -> str:
        return "reached" if item.losses else "cut off" if self.roots else ""

    def _name(self, params: Any, path: Path, seen: set) -> Iterator[tuple[Path, Tensor]]:
        if isinstance(params, Mapping):
            refuse_state_dict(params)
            for name, value in params.items():
                yield from self._name(value, (*path, *str(name).split(".")), seen)
        elif isinstance(params, nn.Module):
            note_sharded(params)
            for name, module in params.named_modules(seen):
                here = (*path, *name.split(".")) if name else path
                self.kinds[here] = type(module).__name__
                for own, weight in module.named_parameters(recurse=False):
                    if not nn.parameter.is_lazy(weight):
                        yield (*here, own), shard_and_copy(weight)[1]
        else:
            yield from ((path or (name,), x) for name, x in named_tensors(params, ".".join(path)))

    def _title_inner_tensors(self, roots: Mapping[str, list]) -> None:
        """One op may make several, as `chunk` does. One that nothing uses gets a box apart."""
        ends = [end for group in roots.values() for end in group if isinstance(end, Tensor)]
        used = (
            {edge for node in self.nodes for edge in node.next_functions} if self._inner else set()
        )
        used |= {(end.grad_fn, end.output_nr) for end in ends}
        for tensor, name in self._inner.items():
            op = self._find(tensor)
            several = len(output_shapes(tensor.grad_fn)) > 1
            if several and (tensor.grad_fn, tensor.output_nr) not in used:
                self.ops.insert(self.ops.index(op) + 1, op := Op(op.name, None, [*op.inputs]))
            if several:
                op.shape, name = tuple(tensor.shape), ", ".join(filter(None, [op.title, name]))
            op.title = name

    def _find(self, target: Node | Tensor) -> Any:
        if not isinstance(target := _node(target), Tensor):
            return self.nodes[target]
        if target not in self._names:  # Unnamed, or a leaf that was moved into the interior.
            name = self._inner.get(target) or f"tensor {len(self._names) - self._known + 1}"
            self._names[target] = [_leaf(target, (name,))]
        return self._names[target][0]

    def _copy(self, ends: dict[Node, None]) -> None:
        # The graph has no node for a frozen weight, but an op that saved it gives it away.
        frozen = {_address(x): names[0] for x, names in self._names.items() if not x.requires_grad}
        # Sequence numbers give the program's order, except across threads: so inputs go first.
        pending = sorted(walk(ends), key=sequence_of, reverse=True)
        flat = flat_nodes(pending)
        while pending:
            if (node := pending.pop()) in self.nodes or _node(node) is not node:
                continue
            sources = [child for child, _ in node.next_functions if child is not None]
            if early := [s for s in sources if s not in self.nodes and _node(s) is s]:
                pending += [node, *early]
                continue
            shape = next(iter(output_shapes(node)), None)
            op = Op(op_name(node), shape, [self._find(s) for s in sources])
            self.nodes[node], op.flat = op, node in flat
            if op.name in ("t", "to_copy") and type(_node(sources[0])) is nn.Parameter:
                self.nodes[node] = op if node in ends else op.inputs[0]  # Linear's or autocast's
            for saved in saved_tensors(node):
                op.freed = saved.is_freed
                op.overwritten |= overwrite_in(saved.error) is not None
                if op.freed:
                    break
                if frozen and (address := _address(saved.tensor)) and address in frozen:
                    op.inputs.append(frozen[address])

    def _follow_losses(self) -> None:
        for bit, group in enumerate(self.roots.values()):
            for root in group:
                root.losses |= 1 << bit
        freed_by_losses = defaultdict(set)
        for op in reversed(self.ops):
            freed_by_losses[op.losses].add(op.freed)
            for source in op.inputs:
                source.losses |= 0 if op.flat else op.losses
                if op.freed and isinstance(source, Op) and source.freed is None:
                    source.freed = True
        for op in self.ops if not self.cuts else ():
            if op.flat and op.losses and not any(source.losses for source in op.inputs):
                op.captions += ("its derivative is zero",)
        for op in self.ops:  # An op that saved nothing is freed if those around it are.
            op.freed = bool(op.freed) or freed_by_losses[op.losses] - {None} == {True}
        # A backward that fails has freed what it passed. Show the graph as it found it.
        for op in reversed(self.ops) if self._stops else ():
            if op in self._stops:
                break
            op.freed = False

    def _place_leaves(self) -> Iterator[Leaf]:
        uses = defaultdict(list)
        for position, op in enumerate(self.ops):
            for slot, source in enumerate(op.inputs):
                if isinstance(source, Leaf):
                    uses[source].append((position, slot))
        hiding = any(op.name == "CheckpointFunction" and op.losses for op in self.ops)
        for names in self._names.values():
            places = uses[names[0]]
            # The uses of a tied weight take its names in turn, if there are enough names.
            taken = names[-len(places) :] if 1 < len(places) <= len(names) else names[:1]
            for index, leaf in enumerate(taken):
                if places:
                    leaf.first_use, slot = places[index]
                    self.ops[leaf.first_use].inputs[slot] = leaf
                leaf.losses = names[0].losses
                state = IN_CHECKPOINT if hiding and not leaf.losses else self.state_of(leaf)
                leaf.state = leaf.state or state
                yield leaf


def _node(target: Any) -> Any:
    """Leaves go by their tensor, since they may have no node; the rest go by their node."""
    if type(target).__name__ == "AccumulateGrad":
        return target.variable
    return (target.grad_fn or target) if isinstance(target, Tensor) else target


def _consumer(node: Node | None, roots: Mapping[str, list]) -> Node | None:
    """A Linear's first node is its weight's transpose, but its input goes to the next one."""
    if type(node).__name__ != "TBackward0":
        return node
    nodes = walk(end for group in roots.values() for end in group)
    return next((x for x in nodes if any(child is node for child, _ in x.next_functions)), node)


def _address(tensor: Tensor | None) -> int:
    return tensor.data_ptr() if tensor is not None and tensor.layout == torch.strided else 0


def _leaf(tensor: Tensor, path: Path) -> Leaf:
    fixed = "frozen" if isinstance(tensor, nn.Parameter) else "no grad"
    size, state = None, "" if tensor.requires_grad else fixed
    grad = shard_and_copy(tensor)[0].grad if tensor.is_leaf else None
    if grad is not None and not (tensor.is_meta or tensor.is_nested):
        (total,) = measure([], norms_only=[grad])
        size, state = total.norm, "non-finite" if total.nonfinite else state
    shape = None if tensor.is_nested else tuple(tensor.shape)
    return Leaf(path, shape, state, size, version_of(tensor) or 0)
