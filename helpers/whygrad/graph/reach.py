"""Which tensors a loss's gradient reaches."""

from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from ..compat.nodes import Node, any_compiled, is_reentrant_checkpoint
from ..compat.sharding import shard_and_copy
from .nodes import flat_nodes, leaves, node_of, walk

IN_COMPILED = (
    "It enters compiled code, where a cut cannot be seen. Run the forward pass under "
    '`torch.compiler.set_stance("force_eager")`.'
)
IN_CHECKPOINT = "A reentrant checkpoint hides part of the graph. Pass `use_reentrant=False`."


class Reach:
    """Found from the graph alone, with no backward pass."""

    def __init__(self, output: Tensor) -> None:
        self.output = output
        self.nodes = walk([node_of(output)])
        flat = flat_nodes(self.nodes)
        live, self._reached = self._until(flat)
        self.flat = flat.intersection(live)
        self.complete = not any(map(is_reentrant_checkpoint, live))
        compiled = {node for node in live if any_compiled([node])}
        self._surely_reached = self._until(flat | compiled)[1] if compiled else self._reached

    def __contains__(self, tensor: Tensor) -> bool:
        return _key(tensor) in self._reached

    def doubt(self, tensor: Tensor) -> str:
        """Why `tensor in self` may be wrong, or "" if it is certain."""
        if tensor in self:
            return "" if _key(tensor) in self._surely_reached else IN_COMPILED
        return IN_CHECKPOINT if tensor.requires_grad and not self.complete else ""

    def _until(self, stop: set[Node]) -> tuple[list[Node], set[object]]:
        """The nodes up to those in `stop`, and the keys of the tensors that they reach."""
        nodes = walk([node_of(self.output)], stop)
        edges = {edge for node in nodes if node not in stop for edge in node.next_functions}
        return nodes, {*edges, *map(id, leaves(nodes)), _key(self.output)} - {None}


def _key(tensor: Tensor) -> object:
    if not tensor.requires_grad:
        return None
    return id(shard_and_copy(tensor)[1]) if tensor.is_leaf else get_gradient_edge(tensor)[:2]
