"""What a module keeps to itself."""

from typing import Any

from torch import nn


def tables_of(module: nn.Module) -> list[Any]:
    """Its parameters, buffers and submodules. A traced module leaves them to an inner one."""
    own = vars(vars(module).get("_actual_script_module", module))
    return [own[name] for name in ("_parameters", "_buffers", "_modules") if name in own]


def is_detached_state_dict(mapping: Any) -> bool:
    return hasattr(mapping, "_metadata") and not any(
        isinstance(value, nn.Parameter) for value in mapping.values()
    )


def backward_hooks(module: nn.Module) -> list[Any]:
    tables = (vars(module).get(name, {}) for name in ("_backward_hooks", "_backward_pre_hooks"))
    return [hook for table in tables for hook in table.values()]
