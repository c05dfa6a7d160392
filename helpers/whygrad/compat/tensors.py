"""A tensor's version, base and memory."""

import cmath

import torch
from torch import Tensor

from . import private
from .modes import is_traced

_address = private("torch._C:_storage_address", lambda tensor: tensor.untyped_storage().data_ptr())
_set_versions = private("torch._C:_autograd._unsafe_set_version_counter")
_norms = private("torch:_foreach_norm", lambda tensors: [tensor.norm() for tensor in tensors])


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


def all_finite(tensors: list[Tensor]) -> bool:
    """False may also mean that a sum overflowed. Waits for their device once."""
    return cmath.isfinite(torch.stack(_norms(tensors)).sum().item())
