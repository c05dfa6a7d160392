"""Walk autograd graphs, without recursion and without changing them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache

from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from ..compat.modules import is_detached_state_dict
from ..compat.nodes import Node, ease_release, gives_complex, output_shapes, saved_option
from ..compat.sharding import note_sharded

_FLAT = re.compile(
    r"(Sign|Sgn|Round|Floor|Ceil|Trunc|Normal|Bernoulli|Poisson|(Log)?Softmax)Backward\d"
    r"|DivBackward[23]"
)
Params = nn.Module | Tensor | Mapping[str, "nn.Module | Tensor"]


def node_of(tensor: Tensor | None) -> Node | None:
    """The node that receives `tensor`'s gradient, or None if it takes none."""
    if tensor is None or not tensor.requires_grad or tensor.is_inference():
        return None
    return get_gradient_edge(tensor).node


def walk(
    roots: Iterable[Node | None], stop: Collection[Node] = (), seen: set[Node] | None = None
) -> list[Node]:
    """Every node that backward would visit from `roots`, nearest first.

    It goes no further than a node in `stop`. It skips, and adds to, `seen`.
    """
    seen = set() if seen is None else seen
    seen.add(None)
    nodes: list[Node] = [root for root in dict.fromkeys(roots) if root not in seen]
    seen.update(nodes)
    for node in nodes:  # The list grows as we go.
        for child, _ in () if stop and node in stop else node.next_functions:
            if child not in seen:
                seen.add(child)
                nodes.append(child)
    ease_release(nodes)
    return nodes


def behind(tensors: Iterable[Tensor | None]) -> list[Node]:
    """The graph of these tensors, nearest first."""
    return walk(map(node_of, tensors))


def flat_nodes(nodes: list[Node]) -> set[Node]:
    """Those whose derivative is zero."""
    kinds = {kind for kind in set(map(type, nodes)) if _FLAT.match(kind.__name__)}
    return {node for node in nodes if type(node) in kinds and _is_flat(node)} if kinds else set()


def _is_flat(node: Node) -> bool:
    if "Softmax" in (kind := type(node).__name__):
        shape, dim = next(iter(output_shapes(node)), ()), saved_option(node, "dim")
        return dim is not None and 0 < len(shape) < 4 and shape[dim] == 1
    if kind.startswith("Div"):
        return saved_option(node, "rounding_mode") is not None
    return not (kind.startswith("Sgn") and gives_complex(node))


def flowing(roots: Iterable[Node | None], nodes: list[Node]) -> list[Node]:
    """Of `nodes`, those that do not lie wholly behind a flat one."""
    flat = flat_nodes(nodes)
    return walk(roots, stop=flat) if flat else nodes


def leaves(nodes: Iterable[Node]) -> list[Tensor]:
    """The tensors whose `.grad` these nodes fill."""
    return [node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"]


def named_tensors(
    params: Params | None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """Flatten a module, or a dict of modules and tensors, into dotted names and tensors."""
    if isinstance(params, Tensor):
        yield prefix or "tensor", params
    elif isinstance(params, nn.Module):
        note_sharded(params)
        yield from params.named_parameters(prefix, remove_duplicate=remove_duplicate)
    elif isinstance(params, Mapping):
        refuse_state_dict(params)
        for name, value in params.items():
            path = f"{prefix}.{name}" if prefix else str(name)
            yield from named_tensors(value, path, remove_duplicate)
    elif params is not None:
        raise TypeError(
            f"{prefix or 'params'} is a {type(params).__name__}; expected a module, a tensor, "
            "or a dict of names to modules or tensors"
        )


def refuse_state_dict(params: Mapping[str, object]) -> None:
    if is_detached_state_dict(params):
        raise TypeError("a state_dict() holds detached tensors; pass the module itself")


def op_name(node: Node) -> str:
    """Gives "relu" for ReluBackward0. A custom Function keeps its own name."""
    return _op_name(type(node).__name__)


@cache
def _op_name(node_name: str) -> str:
    if not re.search(r"Backward\d$", node_name):
        return node_name.removesuffix("Backward")
    name = re.sub(r"^(Native|Unsafe)|(WithIndices|ForCpu)?Backward\d$", "", node_name)
    return re.sub(r"(?<=[a-z\dD])(?=[A-Z][a-z]|L\d)", "_", name).lower()
