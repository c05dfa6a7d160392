"""Name the tensor and the line behind an autograd error or a silent gradient bug."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import aliases

if TYPE_CHECKING:
    from .asking import (
        assert_flow,
        check_gradients,
        compare_gradients,
        explore,
        flow,
        gradient_stats,
        loss_shares,
        why_no_grad,
    )
    from .pictures.drawing import draw
    from .report.findings import Finding, Report
    from .source.quoting import Place
    from .watching import explain, watch
__all__ = [
    "Finding",
    "Place",
    "Report",
    "assert_flow",
    "check_gradients",
    "compare_gradients",
    "draw",
    "explain",
    "explore",
    "flow",
    "gradient_stats",
    "loss_shares",
    "watch",
    "why_no_grad",
]

aliases.install()


def __getattr__(name: str) -> Any:
    """Load on first use, so that the pytest plugin does not bring torch into every test run."""
    if name in __all__:
        for home in ("report.findings", "pictures.drawing", "asking", "watching"):
            if name in vars(module := import_module(f".{home}", __name__)):
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    import_module(".magics", __name__).load(shell)


def unload_ipython_extension(shell: Any) -> None:
    import_module(".magics", __name__).unload(shell)
