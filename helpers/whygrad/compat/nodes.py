"""What a graph node knows: its age, its shapes and the tensors that it saved."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

from torch import Tensor
from torch.autograd.function import BackwardCFunction

from . import private

Node = Any  # Autograd's node classes share no real base class.

next_sequence = private("torch.autograd:_get_sequence_nr", int)
_HOOKS_SHOW = private("torch._C:_autograd.SavedTensor.unpack_hook") is not None
graph_task = private("torch._C:_current_graph_task_id", lambda: -1)  # -1 outside a backward pass
_renumbered = False  # Looking in `metadata` makes a dict, so do not until there is cause.


def sequence_of(node: Node) -> int:
    """A node's place in the order in which its thread made nodes, unless it was renumbered."""
    try:
        if _renumbered and "whygrad.number" in node.metadata:
            return node.metadata["whygrad.number"]
        return node._sequence_nr()
    except (AttributeError, RuntimeError):
        return -1


def renumber(node: Node, number: int) -> None:
    """For `sequence_of` alone. Autograd keeps its own number, and so its order."""
    global _renumbered
    _renumbered = True
    node.metadata.setdefault("whygrad.number", number)
    node.metadata["whygrad.inputs"] = node.next_functions  # See `ease_release`.


def output_shapes(node: Node) -> tuple[tuple[int, ...], ...]:
    """The shapes of the tensors that `node`'s op made, where PyTorch will say."""
    try:
        return tuple(tuple(entry.shape) for entry in node._input_metadata)
    except (AttributeError, RuntimeError):  # Nested tensors have no plain shape.
        return ()


def gives_complex(node: Node) -> bool:
    return any(entry.dtype.is_complex for entry in getattr(node, "_input_metadata", ()))


def saved_option(node: Node, name: str) -> Any:
    """An argument of `node`'s op that is not a tensor."""
    value = getattr(node, f"_saved_{name}", None)
    return value - 2**64 if type(value) is int and value >= 2**63 else value  # It is unsigned.


class Overwrite(NamedTuple):
    """What PyTorch's error says of an overwritten tensor."""

    shape: tuple[int, ...]
    now: int
    expected: int


def overwrite_in(error: str) -> Overwrite | None:
    said = re.search(r"\[([\d, ]*)\]\].*? is at version (\d+); expected version (\d+)", error)
    if said is None:
        return None
    return Overwrite(tuple(map(int, re.findall(r"\d+", said[1]))), int(said[2]), int(said[3]))


class Saved(NamedTuple):
    """One tensor that a node keeps for backward."""

    slot: str
    tensor: Tensor | None  # None once freed, behind a hook, or where PyTorch will not say
    error: str  # what backward would raise on reading it, or ""

    @property
    def is_freed(self) -> bool:
        return "second time" in self.error


def saved_tensors(node: Node) -> Iterator[Saved]:
    """What `node` saved. Runs no unpack hook, so a checkpoint is never recomputed."""
    for slot in _slots(node):
        try:
            raw = getattr(node, f"_raw_saved_{slot}")
        except RuntimeError as error:  # A freed list of tensors.
            yield Saved(slot, None, str(error))
            continue
        raws = raw if isinstance(raw, tuple) else (raw,)
        if any(getattr(one, "unpack_hook", None) is not None for one in raws):
            continue
        checked, problem = None, ""
        try:
            checked = _read(node, slot)
        except RuntimeError as error:
            problem = str(error)
        for index, one in enumerate(raws):
            fallback = checked[index] if isinstance(checked, tuple) else checked
            tensor = getattr(one, "data", fallback)
            if tensor is not None or problem:
                yield Saved(slot, tensor, problem)


def _slots(node: Node) -> tuple[str, ...]:
    # A cache of custom Functions would keep their modules' variables alive.
    return ("tensors",) if isinstance(node, BackwardCFunction) else _slots_of(node.__class__)


@cache
def _slots_of(node_type: Any) -> tuple[str, ...]:
    prefix = "_raw_saved_"
    return tuple(name.removeprefix(prefix) for name in dir(node_type) if name.startswith(prefix))


def _read(node: Node, slot: str) -> Any:
    name = "saved_tensors" if isinstance(node, BackwardCFunction) else f"_saved_{slot}"
    if _HOOKS_SHOW:
        return getattr(node, name, None)
    # PyTorch 2.9 hides a slot's hooks. A checkpoint's hook, run outside backward, starts by making
    # up an id with `uuid`. Without that, it fails before it recomputes anything.
    with mock.patch.object(import_module("torch.utils.checkpoint"), "uuid", None, create=True):
        return getattr(node, name, None)


def packed_by(nodes: list[Node], packed: object) -> Node | None:
    """The node for which a pack hook has returned `packed`."""
    for node in nodes:
        with suppress(RuntimeError):  # It has been freed.
            raws = [getattr(node, f"_raw_saved_{slot}") for slot in _slots(node)]
            flat = (one for raw in raws for one in (raw if isinstance(raw, tuple) else (raw,)))
            if any(getattr(one, "data", None) is packed for one in flat):
                return node
    return None


def is_reentrant_checkpoint(node: Node) -> bool:
    return type(node).__name__ == "CheckpointFunctionBackward"


def is_checkpointed(node: Node) -> bool:
    """Will `node` recompute its forward pass, so that no version is checked?"""
    if is_reentrant_checkpoint(node):
        return True
    try:
        raws = [getattr(node, f"_raw_saved_{slot}") for slot in _slots(node)]
    except RuntimeError:
        return False
    hooks = [getattr(raw, "unpack_hook", None) for raw in raws]
    return any(getattr(hook, "__module__", "") == "torch.utils.checkpoint" for hook in hooks)


def any_compiled(nodes: list[Node]) -> bool:
    return any(kind.__name__ == "CompiledFunctionBackward" for kind in set(map(type, nodes)))


def ease_release(nodes: list[Node]) -> None:
    """Keep a deep graph that Python has walked from overflowing the C stack when it is freed.

    PyTorch 2.13 frees nodes recursively once they have had Python wrappers. If each node holds
    its inputs through Python containers too, Python's own deallocator bounds the recursion.
    """
    for node in nodes if len(nodes) > 5000 else ():  # Fewer fit in the smallest stack.
        node.metadata["whygrad.inputs"] = node.next_functions
