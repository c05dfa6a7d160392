"""What kind of call a PyTorch function is, judged once from its name and the node it makes."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from torch import Tensor

from ..compat.tensors import base_of
from .nodes import op_name


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These neither make nor change a tensor's values, and never warn.
_QUIET = words("""
    shape size dim ndim ndimension numel nelement dtype device layout stride requires_grad grad_fn
    is_leaf is_cuda is_cpu is_meta is_sparse is_nested is_quantized is_complex is_floating_point
    is_contiguous is_inference element_size storage_offset data_ptr untyped_storage get_device
    _version _base output_nr __hash__ __repr__ __format__ __dir__ _has_compatible_shallow_copy_type
    _record_function_enter_new _record_function_exit""")
_OPERATORS = words("""
    __setitem__ __iadd__ __isub__ __imul__ __idiv__ __itruediv__ __ifloordiv__ __imod__ __ipow__
    __iand__ __ior__ __ixor__ __ilshift__ __irshift__ .data=""")
_SHAPE_FROM_FIRST = words("new new_tensor new_zeros new_ones new_full new_empty")
_SHAPE_FROM_SECOND = words("to type_as view_as expand_as reshape_as")

WRITING_OPTIONS = words("out inplace max_norm")
FLAG_SETTERS = words("requires_grad_ .requires_grad=")
ADDITIONS = words("add add_ sub sub_ rsub __iadd__ __isub__")
TO_NUMPY = words("numpy __array__")
ESCAPES = TO_NUMPY | words("item tolist __float__ __int__")
SOURCES = words("tensor as_tensor asarray from_numpy new_tensor full")
GATHERS = words("all_gather all_gather_into_tensor")
EXCHANGES = GATHERS | words("""
    all_reduce all_reduce_coalesced all_gather_single broadcast reduce reduce_scatter
    reduce_scatter_tensor reduce_scatter_single send isend""")
CLAMPS_IN_PLACE = words("clamp_ clip_")
SCALINGS = words("mul __rmul__")
RANKINGS = words("max min topk sort kthvalue median mode cummax cummin")  # values and indices
QUANTISING = words("sign_ sgn_ round_ floor_ ceil_ trunc_ fix_ copy_ clamp_ clip_")
UNSCALING = "_amp_foreach_non_finite_check_and_unscale_"
# Clipping and unscaling leave a gradient the same gradient.
RESCALINGS = words("""
    mul_ div_ clamp_ clip_ __imul__ __idiv__ __itruediv__ _foreach_mul_ _foreach_div_
    _foreach_clamp_min_ _foreach_clamp_max_ _amp_foreach_non_finite_check_and_unscale_""")
# These can turn finite numbers into inf or NaN, forward or backward.
RISKY = words("""
    sqrt rsqrt pow float_power log log2 log10 log1p logit exp expm1 xlogy acos asin acosh atanh
    atan2 hypot div __rdiv__ __rtruediv__ reciprocal std var logsumexp softmax log_softmax kl_div
    erfinv lgamma tan sinh cosh svd linalg_svd linalg_eigh linalg_eig logdet linalg_inv ctc_loss""")
# Many functions make each of these nodes: `**`, `torch.special.log1p`, `arccos`, `subtract`.
_KNOWN_BY_NODE = RISKY | words("add sub rsub mul neg")
_SPECIAL = ADDITIONS | RISKY | FLAG_SETTERS | EXCHANGES
_SPECIAL |= words("grad .grad .grad= _set_grad_enabled")


class Call(NamedTuple):
    name: str
    writes: bool  # to its first argument
    operands: slice  # the arguments whose values it reads
    ordinary: bool  # nothing more to note, when it extends the graph
    unidentified: bool = True  # It has not yet been seen to make a node.


class _Calls(dict[Any, Call | None]):
    def __missing__(self, function: Callable[..., Any]) -> Call | None:
        name = getattr(function, "__name__", "call").partition(".")[0]
        if name in ("__get__", "__set__"):  # An attribute: ".grad" or ".grad=".
            attribute: Any = getattr(function, "__self__", None)
            name = "." + getattr(attribute, "fget", attribute).__name__ + "=" * (name == "__set__")
        call = self[function] = None if name.lstrip(".") in _QUIET else named(name)
        return call


CALLS = _Calls()  # None for a call that is not worth recording.


def named(name: str) -> Call:
    underscore = name.endswith("_") and not name.endswith("__")
    writes = underscore and name not in ("requires_grad_", "detach_")
    writes |= name in _OPERATORS or name in GATHERS
    if name.endswith("_like") or name in _SHAPE_FROM_FIRST:
        operands = slice(1, None)
    else:
        operands = slice(1 if name in _SHAPE_FROM_SECOND else None)
    return Call(name, writes, operands, not writes and name not in _SPECIAL)


def identify(function: Any, call: Call, nodes: int, result: Any) -> Call:
    """Now that `function` has made a node, call it what autograd calls it."""
    plain = type(result) is Tensor and base_of(result) is result  # A view's `grad_fn` can change.
    node = result.grad_fn if plain and nodes == 1 and not call.writes else None
    # A layer keeps its name: dropout is more than the product that autograd sees.
    is_layer = getattr(function, "__module__", "") == "torch.nn.functional"
    if node is not None and op_name(node) in _KNOWN_BY_NODE and not is_layer:
        call = named(op_name(node))
    CALLS[function] = call = call._replace(unidentified=False)
    return call


def targets(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    """The tensors that a call overwrites."""
    if kwargs.get("out") is not None:
        return tensors_in([kwargs["out"]])
    if call.writes or kwargs.get("inplace"):
        return tensors_in(args[:1] or list(kwargs.values())[:1])
    if kwargs.get("max_norm") is not None:  # An embedding renormalises its table.
        return [tensor for tensor in tensors_in(args[:2]) if tensor.is_floating_point()]
    return []


class _Kinds(dict[type, type | None]):
    """`isinstance` is slow on Tensor, and would run a proxy's `__class__`."""

    def __missing__(self, kind: type) -> type | None:
        sequence = list if issubclass(kind, (list, tuple)) else None
        self[kind] = Tensor if issubclass(kind, Tensor) else sequence
        return self[kind]


_KINDS = _Kinds()


def tensors_in(values: Iterable[Any], depth: int = 3) -> list[Tensor]:
    found = []
    for value in values:
        if (kind := _KINDS[type(value)]) is Tensor:
            found.append(value)
        # Do not scan a long list of plain numbers.
        elif kind and depth and (len(value) < 64 or _KINDS[type(value[0])] is Tensor):
            found += tensors_in(value, depth - 1)
    return found


def is_real(tensor: Tensor) -> bool:
    """Can it have a gradient at all?"""
    return tensor.is_floating_point() or tensor.is_complex()
