"""Turn an autograd graph into a few boxes: survey it, group its parameters, fold its ops."""

from ..compat.nodes import Node
from ..graph.nodes import Params
from .fold import Folder
from .outline import Outline
from .survey import Cuts, Marks, Survey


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
    unseen_loss = not roots and any(user is None for _, user, _ in cuts)
    ends = {"loss": []} if unseen_loss else {name: [node] for name, node in roots.items()}
    survey = Survey(ends, params, marks, cuts)
    # Models that play no part would read as suspects. With no graph, so would idle layers.
    severed = [cut[0] for cut in survey.cuts]
    kept = [x for x in survey.leaves if x.first_use >= 0 or x.losses or x.captions or x in severed]
    models = {leaf.path[0] for leaf in kept}
    survey.leaves = [leaf for leaf in survey.leaves if leaf.path[0] in models] if roots else kept
    outline = Folder(survey).fit()[1]
    if unseen_loss:
        outline.boxes[-1].state = ""
    return outline
