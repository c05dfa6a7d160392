"""A tensor's version, base and memory."""

import cmath
from collections import deque
from collections.abc import Sequence

import torch
from torch import Tensor

from . import private
from .modes import is_traced

_address = private("torch._C:_storage_address", lambda tensor: tensor.untyped_storage().data_ptr())
_set_versions = private("torch._C:_autograd._unsafe_set_version_counter")
_flatten = private("torch._utils:_flatten_dense_tensors")
_norms = private("torch:_foreach_norm", lambda tensors, p=2: [tensor.norm(p) for tensor in tensors])
_in_flight: deque[Tensor] = deque(maxlen=256)  # A device may be about to write to these.


def version_of(tensor: Tensor) -> int | None:
    """How many times autograd has seen `tensor` written in place."""
    try:
        return tensor._version
    except (AttributeError, RuntimeError):  # Inference tensors have no counter.
        return None


def set_version(tensor: Tensor, value: int | None) -> None:
    """Wind the counter back once a write is undone, so that older graphs stay usable."""
    if _set_versions is not None and value is not None:
        _set_versions((tensor,), (value,))


def base_of(tensor: Tensor) -> Tensor:
    """The tensor that `tensor` is a view of, or itself."""
    base = getattr(tensor, "_base", None)
    return tensor if base is None else base


def storage_of(tensor: Tensor) -> int:
    """A number shared by all tensors on the same memory, while that memory lives."""
    try:
        return _address(tensor)
    except (RuntimeError, ValueError):  # Sparse tensors and wrappers have no storage.
        return id(tensor)


def is_borrowed(tensor: Tensor) -> bool:
    """Does `tensor` probably share its memory with a NumPy array?"""
    plain = type(tensor) is Tensor and tensor.layout is torch.strided and not is_traced()
    return plain and tensor.is_cpu and not tensor.untyped_storage().resizable()


def is_plain(tensor: object) -> bool:
    """False for a subclass, which could notice or communicate if we computed on it."""
    return type(tensor) in (Tensor, torch.nn.Parameter)


def norms_of(tensors: list[Tensor]) -> list[float]:
    """Waits for their device once."""
    return torch.stack(_norms(tensors)).tolist()


def all_finite(tensors: Sequence[Tensor]) -> bool:
    """False may also mean that a sum overflowed. Waits for their device once."""
    if _flatten and sum(map(Tensor.numel, tensors)) < 16_384:  # One call beats one for each.
        return cmath.isfinite(_flatten(tensors).sum().item())
    return cmath.isfinite(torch.stack(_norms(tensors)).sum().item())


def send_magnitudes(tensors: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The largest in each, and a copy on the CPU that holds -1 until their device has written."""
    sent = torch.stack(_norms(tensors, torch.inf))
    arrived = torch.full(sent.shape, -1, dtype=sent.dtype, device="cpu")
    if sent.is_cuda and torch.cuda.is_current_stream_capturing():
        return arrived.zero_(), arrived  # A replay would write to memory that is long gone.
    if sent.is_cuda or sent.is_xpu:
        arrived = arrived.pin_memory()
    _in_flight.append(arrived)
    return sent, arrived.copy_(sent, non_blocking=True)


def stored_values(tensor: Tensor) -> Tensor:
    """The values that a dense or a sparse tensor keeps. Coalescing them would copy and wait."""
    if tensor.layout is torch.strided:
        return tensor
    return tensor._values() if tensor.is_sparse else tensor.values()
