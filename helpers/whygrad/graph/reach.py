"""Which tensors a loss's gradient reaches."""

from typing import Any

from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from ..compat.nodes import any_compiled, is_reentrant_checkpoint
from ..compat.sharding import shard_and_copy
from .nodes import flat_nodes, flowing, leaves, node_of, walk


class Reach:
    """Found from the graph alone, with no backward pass."""

    def __init__(self, output: Tensor) -> None:
        root = node_of(output)
        self.nodes = walk([root])
        live = flowing([root], self.nodes)
        self.flat = flat_nodes(live)
        self.edges = {edge for n in live if n not in self.flat for edge in n.next_functions}
        self.edges |= {get_gradient_edge(output)[:2]} if root else set()
        self.leaves = set(map(id, leaves(live)))
        self.compiled = any_compiled(live)
        # A reentrant checkpoint keeps its weights out of the graph.
        regions = [n.run_function for n in live if is_reentrant_checkpoint(n)]
        regions = [getattr(run, "func", run) for run in regions]
        layers = [run for run in (_layer(run) for run in regions) if run is not None]
        self.hidden = {id(param) for layer in layers for param in layer.parameters()}
        self.complete = len(layers) == len(regions)

    def __contains__(self, tensor: Tensor) -> bool:
        if not tensor.requires_grad:
            return False
        if tensor.is_leaf:
            return id(tensor) in self.hidden or id(shard_and_copy(tensor)[1]) in self.leaves
        return get_gradient_edge(tensor)[:2] in self.edges


def _layer(run: Any) -> nn.Module | None:
    if getattr(run, "__name__", "") in ("forward", "_wrapped_call_impl", "__call__"):
        run = getattr(run, "__self__", None)
    return run if isinstance(run, nn.Module) else None
