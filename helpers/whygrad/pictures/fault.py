"""The picture of a finding: the graph folded to a few boxes, and open around the fault."""

from ..compat.nodes import Node
from ..graph.nodes import Params
from .fold import Folding
from .ops import Cuts, Marks, OpGraph
from .outline import Outline


def outline_fault(
    roots: dict[str, Node], params: Params | None, marks: Marks, cuts: Cuts
) -> Outline:
    """Outline the graph behind the named losses, open around a fault.

    Each mark puts a caption on a node or tensor. Each cut names what lies upstream of it, the
    node that used the cut value (None for the first loss), and a caption.
    """
    if isinstance(params, dict):  # Names for tensors in the middle of the graph would distract.
        wanted = {None, *(getattr(item[0], "grad_fn", item[0]) for item in (*marks, *cuts))}
        params = {name: x for name, x in params.items() if getattr(x, "grad_fn", None) in wanted}
    without_graph = not roots and any(user is None for _, user, _ in cuts)
    ends = {"loss": []} if without_graph else {name: [node] for name, node in roots.items()}
    graph = OpGraph(ends, params, marks, cuts)
    # Models that play no part would read as suspects. With no graph, so would idle layers.
    cut_off = [cut[0] for cut in graph.cuts]
    kept = [x for x in graph.leaves if x.first_use >= 0 or x.losses or x.captions or x in cut_off]
    models = {leaf.path[0] for leaf in kept}
    graph.leaves = [leaf for leaf in graph.leaves if leaf.path[0] in models] if roots else kept
    outline = Folding(graph).fit()[1]
    if without_graph:
        outline.boxes[-1].state = ""
    return outline
