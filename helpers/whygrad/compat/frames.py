"""What PyTorch's own frames and calls give away."""

import inspect
import sys
from types import CodeType, FrameType
from typing import Any

import torch

from . import private

# The functions that run every backward pass, and that open and close every optimizer call.
ENGINE = (torch.autograd, "_engine_run_backward")
STEP_ENTRY = (torch.autograd.profiler.record_function, "__enter__")
STEP_EXIT = (torch.autograd.profiler.record_function, "__exit__")
# Every compiled function calls these around its work, and hands the first's result to the second.
COMPILED_ENTRY = (private("torch._C:_functorch"), "get_dynamic_layer_stack_depth")
COMPILED_EXIT = (COMPILED_ENTRY[0], "pop_dynamic_layer_stack_and_undo_to_depth")
# Most collectives check their tensor with this. On PyTorch 2.9, few of them reach a function mode.
EXCHANGE = (getattr(torch.distributed, "distributed_c10d", None), "_check_single_tensor")

# PyTorch's functions that hold a failed call's tensors, and the variables in which they do.
_HOLDERS = {
    ("torch.autograd", "backward"): ("tensors", "inputs"),
    ("torch.autograd", "grad"): ("outputs", "inputs"),
    ("torch.optim.optimizer", "add_param_group"): ("param", ""),
    ("torch._tensor", "__deepcopy__"): ("self", ""),
    ("torch._tensor", "register_hook"): ("self", ""),
    ("torch.multiprocessing.reductions", "reduce_tensor"): ("tensor", ""),
    ("torch.nn.parallel.distributed", "_pre_forward"): ("self", ""),
}


def locals_of(frame: FrameType) -> dict[str, Any]:
    """A frame's variables. Before Python 3.13 the frame would keep a copy, and so their values."""
    cache, code = frame.f_locals, frame.f_code
    variables = dict(cache)
    copied = sys.version_info < (3, 13) and code.co_flags & inspect.CO_OPTIMIZED
    if copied and frame.f_trace is None and sys.getrefcount(cache) <= 3:  # Nobody else holds it.
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            cache.pop(name, None)
    return variables


def failed_arguments(frames: list[FrameType]) -> tuple[Any, Any]:
    """The subject of the innermost such call in a traceback, and the `inputs` it was given."""
    for frame in reversed(frames):
        if holder := _HOLDERS.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name)):
            variables = locals_of(frame)
            return variables.get(holder[0]), variables.get(holder[1])
    return None, None


def backward_options(args: Any, kwargs: Any) -> tuple[bool, bool, Any, bool]:
    """From the engine's arguments: retain_graph, create_graph, inputs, and whether .grad is set."""
    return args[1], args[2], args[3], kwargs.get("accumulate_grad", True)


def optimizer_action(scope: Any) -> str | None:
    """Which optimizer method, "step" or "zero_grad", opens this profiler scope."""
    name = getattr(scope, "name", None)
    if isinstance(name, str) and name.startswith(("Optimizer.step#", "Optimizer.zero_grad#")):
        return name.rpartition(".")[2]
    return None


def runs_compiled(frame: FrameType) -> bool:
    """Is this the wrapper that `torch.compile` returns, with compiling in force?"""
    scope = frame.f_globals
    eager = getattr(scope.get("_stance"), "stance", "") == "force_eager"
    return frame.f_code.co_name == "compile_wrapper" and not eager


def compiled_name(frame: FrameType) -> str:
    """The function, or the class of the module, that such a wrapper was made for."""
    target = inspect.unwrap(locals_of(frame)["fn"])
    target = getattr(target, "__self__", target)
    return getattr(target, "__name__", type(target).__name__)


def switch_context(frame: Any) -> tuple[bool, CodeType | None]:
    """At a change of grad mode: is a block being left, and which function does it decorate?"""
    leaving = False
    while frame.f_globals.get("__name__") == "torch.autograd.grad_mode":
        leaving |= frame.f_code.co_name == "__exit__"
        frame = frame.f_back
    if leaving or frame.f_code.co_name != "decorate_context":
        return leaving, None
    return False, getattr(locals_of(frame).get("func"), "__code__", None)


def is_moving_a_module(frame: FrameType) -> bool:
    return frame.f_code.co_qualname == "Module._apply"


def loss_scale(frame: FrameType) -> torch.Tensor | None:
    """The scale of the GradScaler whose method is running in `frame`."""
    return getattr(locals_of(frame).get("self"), "_scale", None)


def clipping_call(frame: Any) -> tuple[Any, Any] | None:
    """Where grad is switched off: the parameters and limit, if that is to clip their gradients."""
    while frame.f_globals.get("__name__") == "torch.autograd.grad_mode":
        if frame.f_code.co_name == "__exit__":
            return None
        frame = frame.f_back
    if frame.f_code.co_name != "_no_grad_wrapper":
        return None
    call = locals_of(frame)
    if (code := call["func"].__code__).co_name not in (
        "_clip_grads_with_norm_",
        "clip_grad_value_",
    ):
        return None
    given = dict(zip(code.co_varnames, call["args"], strict=False)) | call["kwargs"]
    return given.get("parameters"), given.get(code.co_varnames[1])


def synchronising_wrapper(scope: Any, frame: FrameType) -> Any:
    """The DDP model that opens this profiler scope, if the next backward pass will average."""
    if getattr(scope, "name", None) != "DistributedDataParallel.forward":
        return None
    wrapper: Any = locals_of(frame).get("self")
    syncs = torch.is_grad_enabled() and getattr(wrapper, "require_backward_grad_sync", False)
    return wrapper if syncs else None
