"""Custom autograd Functions, whose `apply` no function mode sees."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, wraps
from types import CodeType, FrameType
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction, Function

from . import private
from .modes import depth_of, mode_stack, place_mode

_forward_grad_on = private("torch._C:_is_fwd_grad_enabled", torch.is_grad_enabled)


def in_custom_forward() -> bool:
    """Unlike `no_grad`, a Function's forward turns forward-mode differentiation off too."""
    return not _forward_grad_on() and not torch.is_inference_mode_enabled()


def function_call_above(frame: FrameType | None) -> FrameType | None:
    """The frame that called the custom Function whose forward is running, if one is."""
    if not in_custom_forward():
        return None
    while frame is not None:  # From 2.14 on, `apply` leaves no frame to look for.
        if frame.f_code.co_name == "forward" and _is_a_functions_forward(frame.f_code):
            return frame.f_back
        frame = frame.f_back
    return None


@lru_cache(maxsize=1024)
def _is_a_functions_forward(code: CodeType) -> bool:
    forwards = (inspect.unwrap(function.forward) for function in _all_functions())
    return any(getattr(forward, "__code__", None) == code for forward in forwards)


def _all_functions() -> list[type[Function]]:
    functions = [Function]
    for function in functions:  # The list grows as we go.
        functions += function.__subclasses__()
    return functions


def custom_nodes(nodes: list[Any]) -> list[Any]:
    kinds = {kind for kind in set(map(type, nodes)) if issubclass(kind, BackwardCFunction)}
    return [node for node in nodes if type(node) in kinds] if kinds else []


def methods_of(node: Any) -> list[Any]:
    function = getattr(node, "_forward_cls", None)
    return [getattr(function, name, None) for name in ("forward", "backward", "setup_context")]


def context_tensors(node: Any) -> list[Tensor]:
    """The tensors that a Function's backward reads as plain attributes of its `ctx`."""
    backward = getattr(getattr(node, "_forward_cls", None), "backward", None)
    read = getattr(getattr(backward and inspect.unwrap(backward), "__code__", None), "co_names", ())
    return [value for name, value in vars(node).items() if name in read and type(value) is Tensor]


@contextmanager
def intercept_custom_functions(mode: Any, note: Callable[..., None] | None) -> Iterator[None]:
    """Show `mode` each `Function.apply`, as a function whose `.custom` is the class.

    Patching the base class also catches an `apply` that was bound earlier. From 2.14 on that one
    is native, and can only be reported from its forward, to `note(cls, node, args, kwargs)`.
    """
    native = type(vars(Function)["apply"]) is not classmethod
    owner = Function if native else Function.__mro__[1]
    original = inspect.getattr_static(owner, "apply")

    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            with mode:
                return original.__get__(None, cls)(*args, **kwargs)

        if (above := depth_of(mode)) is None:
            return original.__get__(None, cls)(*args, **kwargs)
        vars(call)["custom"] = cls
        place_mode(mode, None)
        try:
            return mode.__torch_function__(call, (), args, kwargs)
        finally:
            place_mode(mode, above)

    def noted(cls: Any, forward: Any) -> Any:
        @wraps(forward)
        def noting(*args: Any, **kwargs: Any) -> Any:
            ctx = args[:1] if cls.setup_context is Function.setup_context else ()
            own = all(getattr(node, "_forward_cls", None) is cls for node in ctx)
            intercepted = sys._getframe(1).f_globals is globals()
            if note and own and not intercepted and mode in mode_stack():
                note(cls, ctx[0] if ctx else None, args[len(ctx) :], kwargs)
            return forward(*args, **kwargs)

        return mock.patch.object(cls, "forward", staticmethod(noting))

    with ExitStack() as undo:
        functions = _all_functions() if native and note else []
        users = [cls for cls in functions if not cls.__module__.startswith("torch.")]
        for patch in [noted(cls, cls.forward) for cls in users]:  # Read all before patching any.
            undo.enter_context(patch)
        undo.enter_context(mock.patch.object(owner, "apply", classmethod(apply)))
        yield
