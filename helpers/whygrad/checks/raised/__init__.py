"""Explain the errors that PyTorch raises: one small function for each kind."""

import re
from collections.abc import Callable

from ...analysis.failure import Failure
from ...report.findings import Finding
from . import distributed, freed, no_graph, overwritten, tensors, unused

# Fragments, not whole messages, since the wording drifts between releases.
RECOGNISERS: list[tuple[str, Callable[[Failure], Finding]]] = [
    ("needed for gradient computation has been modified", overwritten.modified_in_place),
    ("backward through the graph a second time", freed.graph_freed),
    ("not have been used in the graph", unused.unused_input),
    ("does not require grad and does not have a grad_fn", no_graph.no_grad_path),
    ("differentiated Tensors? .*does not require grad", no_graph.input_without_grad),
    ("leaf Variable that requires grad .* in-place", tensors.leaf_in_place),
    ("moved into the graph interior", tensors.leaf_moved),
    ("(is a view|view was created in .*) and .* modified inplace", tensors.view_in_place),
    ("optimize a non-leaf|graph leaves.*deepcopy|flags of leaf variables", tensors.not_a_leaf),
    ("[Ii]nference tensors? (cannot be saved|outside|do not track)", tensors.inference_tensor),
    ("implicitly created only for scalar outputs", tensors.non_scalar_backward),
    ("to have finished reduction|not used in producing the loss", distributed.unfinished_reduction),
    ("mark a variable ready only once", distributed.reduced_twice),
]


def recognise(error: BaseException) -> Callable[[Failure], Finding] | None:
    if not isinstance(error, RuntimeError | ValueError):
        return None
    return next((rule for pattern, rule in RECOGNISERS if re.search(pattern, str(error))), None)


__all__ = ["Failure", "recognise"]
