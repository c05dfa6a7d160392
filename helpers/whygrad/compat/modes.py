"""The stack of function modes, and whoever else may be observing: tracers and the compiler."""

from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import private

unobserved = private("torch._C:DisableTorchFunction", nullcontext)  # No mode or subclass sees in.
_mode_stack = private("torch.overrides:_get_current_function_mode_stack")
_dispatch_modes = private("torch._C:_len_torch_dispatch_stack", int)
_transforming = private("torch._C:_are_functorch_transforms_active", bool)
_frames = private("torch._C:_dynamo.eval_frame")
_push, _pop = TorchFunctionMode.__enter__, TorchFunctionMode.__exit__

# What takes the top mode off the stack while it handles a Python function, and its parts.
POPPING = (torch.overrides, "_pop_mode_temporarily")
count_modes = private("torch._C:_len_torch_function_stack")
mode_at = private("torch._C:_get_function_stack_at")
pop_top = private("torch._C:_pop_torch_function_stack")
push_top = private("torch._C:_push_on_torch_function_stack")


def mode_stack() -> list[Any]:
    """This thread's modes, outermost first."""
    return _mode_stack() if _mode_stack else []


def push_mode(mode: Any, under: int = 0) -> None:
    """Put `mode` on this thread's stack, beneath the top `under` modes."""
    if _mode_stack is None:  # We could not take it off again.
        return
    above = mode_stack()[-under:] if under else []
    _replace_top(len(above), [mode, *above])


def depth_of(mode: Any) -> int | None:
    """How many modes are above `mode`, or None if it is not on the stack."""
    modes = mode_stack()
    return len(modes) - 1 - modes.index(mode) if mode in modes else None


def remove_mode(mode: Any) -> bool:
    """Take `mode` off the stack, and say whether it was there."""
    modes = mode_stack()
    if found := mode in modes:
        above = modes[modes.index(mode) + 1 :]
        _replace_top(len(above) + 1, above)
    return found


def _replace_top(count: int, modes: list[Any]) -> None:
    for _ in range(count):
        _pop(None, None, None, None)  # type: ignore[arg-type]
    for mode in modes:
        _push(mode)


def is_traced() -> bool:
    """Would an operation of ours be seen by a dispatch mode, torch.func or the tracer?"""
    return bool(_dispatch_modes() or _transforming() or torch.jit.is_tracing())


def never_compile(function: Any) -> None:
    """Keep Dynamo from compiling `function`, or what it calls, after a graph break."""
    with suppress(AttributeError):
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(skip, skip))
