"""What the frames of PyTorch's that an error came through still hold."""

from types import FrameType
from typing import Any

from .frames import locals_of
from .nodes import Node, packed_by

_PLACES = {  # each thing, by the module and the variable that hold it
    "scaled optimizer": ("torch.amp.grad_scaler", "optimizer"),
    "function node": ("torch.autograd.function", "self"),
    "module": ("torch.nn.modules.module", "self"),
    "loader": ("torch.utils.data.dataloader", "self"),
    "checkpoint": ("torch.utils.checkpoint", "frame"),  # as it recomputes
    "new checkpoint": ("torch.utils.checkpoint", "new_frame"),
}


def at_work(frames: list[FrameType], thing: str) -> Any:
    """The innermost such thing, or None."""
    module, variable = _PLACES[thing]
    scopes = [locals_of(frame) for frame in frames if frame.f_globals.get("__name__") == module]
    return next((scope[variable] for scope in reversed(scopes) if variable in scope), None)


def starting_checkpoint(frame: FrameType) -> Any:
    """The checkpoint, if any, for which `frame` enters saved-tensor hooks."""
    if frame.f_code.co_name == "__enter__" and frame.f_back:  # A subclass's, since PyTorch 2.14.
        frame = frame.f_back
    return at_work([frame], "new checkpoint")


def first_difference(region: Any, nodes: list[Node]) -> tuple[Node, Any, Any]:
    """The node whose saved tensor a checkpoint failed to reproduce, and both descriptions of it."""
    task = max(region.recomp_counter, default=None)
    for reference, saved in zip(region.weak_holders, region.x_metadatas, strict=False):
        if (slot := reference()) is not None:
            handle = slot.handles.get(task)
            if (again := handle and region.metadata_fn(region.recomputed[task][handle])) != saved:
                return packed_by(nodes, slot), saved, again
    return None, None, None
