"""Run a program exactly as `python` would."""

import os
import runpy
import sys
import zipfile
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any


class Refusal(Exception):
    """Bad input, found before anything has run."""


class Stop(BaseException):
    """`--steps` was reached. It is no `SystemExit`, since programs save checkpoints on that too."""


class AfterImport:
    """Calls `then` once the program imports `name`. It may set variables that torch reads first."""

    def __init__(self, name: str, then: Callable[[], object]) -> None:
        self.name, self.then = name, then

    def __enter__(self) -> None:
        if self.name in sys.modules:
            self.then()
        else:
            sys.meta_path.insert(0, self)

    def __exit__(self, *error: object) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec is not None and (loader := spec.loader) is not None:

            def load(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                self.__exit__()
                self.then()

            loader.exec_module = load  # type: ignore[method-assign]
        return spec


def script(name: str) -> Callable[[], object]:
    path = os.path.abspath(name)
    if os.path.isdir(path) or (os.path.isfile(path) and zipfile.is_zipfile(path)):
        return lambda: runpy.run_path(path, run_name="__main__")
    try:
        Path(path).read_bytes()
    except OSError as error:
        raise Refusal(f"cannot open {name}: {error.strerror}") from None

    def start() -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")  # Pickle looks classes up here.
        vars(main).update(__file__=path, __cached__=None, __builtins__=sys.modules["builtins"])
        main.__loader__ = loader = SourceFileLoader("__main__", path)
        source = loader.get_data(path)  # `compile` heeds a BOM and a coding line.
        _lead_path_with(os.path.dirname(os.path.realpath(path)))
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))

    return start


def module(name: str) -> Callable[[], object]:
    _lead_path_with(os.getcwd())
    package = name.partition(".")[0]  # Looking any deeper would run the package's code.
    if not package or find_spec(package) is None:
        raise Refusal(f"no module named {name}")
    return lambda: runpy.run_module(name, run_name="__main__", alter_sys=True)


def _lead_path_with(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def print_as_python_would(error: BaseException) -> None:
    error.__traceback__ = entry = without_our_frames(error.__traceback__)
    sys.excepthook(type(error), error, entry)


def without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    entries: list[TracebackType] = []
    while entry:
        module = str(entry.tb_frame.f_globals.get("__name__"))
        if not module.startswith("whygrad.command.") and (entries or module != "runpy"):
            entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        kept.tb_next, entry = entry, kept
    return entry
