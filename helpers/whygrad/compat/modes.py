"""The stack of function modes, and whoever else may be observing: tracers and the compiler."""

from contextlib import nullcontext, suppress
from typing import Any

import torch

from . import private

unobserved = private("torch._C:DisableTorchFunction", nullcontext)  # No mode or subclass sees in.
_dispatch_modes = private("torch._C:_len_torch_dispatch_stack", int)
_transforming = private("torch._C:_are_functorch_transforms_active", bool)
_frames = private("torch._C:_dynamo.eval_frame")

# What takes the top mode off the stack while it handles a Python function.
POPPING = (torch.overrides, "_pop_mode_temporarily")
count_modes = private("torch._C:_len_torch_function_stack")
mode_at = private("torch._C:_get_function_stack_at")
pop_top = private("torch._C:_pop_torch_function_stack")
push_top = private("torch._C:_push_on_torch_function_stack")
HAS_STACK = all([count_modes, mode_at, pop_top, push_top])


def mode_stack() -> list[Any]:
    """This thread's modes, outermost first."""
    return [*map(mode_at, range(count_modes()))] if HAS_STACK else []


def depth_of(mode: Any) -> int | None:
    """How many modes are above `mode`, or None if it is not on the stack."""
    count = count_modes() if HAS_STACK else 0
    for depth in range(count):
        if mode_at(count - 1 - depth) is mode:
            return depth
    return None


def place_mode(mode: Any, depth: int | None = 0) -> None:
    """Leave `mode` once on this thread's stack, beneath `depth` others, or with None, off it."""
    count = count_modes() if HAS_STACK else 0
    if not count or (count == 1 and mode_at(0) is mode):  # Nearly always, there is no other.
        if count and depth is None:
            pop_top()
        elif not count and depth is not None and HAS_STACK:
            push_top(mode)
        return
    modes, above = mode_stack(), list[Any]()
    while mode in modes or (modes and len(above) < (depth or 0)):
        if (top := modes.pop()) is not mode:
            above.append(top)
        pop_top()
    if depth is not None:
        above.insert(depth, mode)
    while above:
        push_top(above.pop())


def is_traced() -> bool:
    """Would an operation of ours be seen by a dispatch mode, torch.func or the tracer?"""
    return bool(_dispatch_modes() or _transforming() or torch.jit.is_tracing())


def never_compile(function: Any) -> None:
    """Keep Dynamo from compiling `function`, or what it calls, after a graph break."""
    with suppress(AttributeError):
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(skip, skip))
