"""The few questions that read a gradient's values. Each waits for its device."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from ..compat.modes import is_traced
from ..compat.sharding import local_part
from ..compat.tensors import all_finite, is_plain, norms_of


def has_gradient(param: Tensor | None) -> bool:
    gradient = None if param is None else param.grad
    if gradient is None or not is_plain(gradient):  # Reading a shard could communicate.
        return gradient is not None
    return bool(_stored(gradient).any())


def non_finite_gradients(params: list[Tensor]) -> list[Tensor]:
    """The parameters whose gradient holds inf or NaN."""
    leaves = [param for param in params if param.is_leaf]
    return [leaves[index] for index in non_finite([leaf.grad for leaf in leaves])]


def non_finite(tensors: Sequence[Tensor | None]) -> list[int]:
    """Which of these hold inf or NaN. If none does, this waits for each device once."""
    if is_traced():
        return []
    devices: defaultdict[object, dict[int, Tensor]] = defaultdict(dict)
    for index, tensor in enumerate(tensors):
        if type(tensor) is not Tensor and tensor is not None:
            tensor = local_part(tensor)
        if type(tensor) is Tensor and not tensor.is_meta:
            values = _stored(tensor)
            devices[tensor.device][index] = values.detach() if values.requires_grad else values
    suspects = [group for group in devices.values() if not all_finite([*group.values()])]
    return [i for group in suspects for i, tensor in group.items() if not tensor.isfinite().all()]


def norms(tensors: Sequence[Tensor | None]) -> list[float]:
    """NaN stands for one that cannot be read. This waits for each device once."""
    devices: defaultdict[object, dict[int, Tensor]] = defaultdict(dict)
    for index, tensor in enumerate(() if is_traced() else tensors):
        if type(tensor) is Tensor and not tensor.is_meta:
            devices[tensor.device][index] = _stored(tensor).detach()
    found: dict[int, float] = {}
    for group in devices.values():
        found.update(zip(group, norms_of([*group.values()]), strict=True))
    return [found.get(index, torch.nan) for index in range(len(tensors))]


def _stored(tensor: Tensor) -> Tensor:
    """The values that a dense or a sparse tensor keeps."""
    if tensor.layout is torch.strided:
        return tensor
    return (tensor.coalesce() if tensor.is_sparse else tensor).values()
