"""Where in the user's program a call came from."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Callable
from importlib.util import find_spec
from itertools import islice
from traceback import walk_stack
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .texts import file_of

USER, LIBRARY, MACHINERY = "user", "library", "machinery"
STAND_IN = "<whygrad stand-in>"
MOST_SITES = 20_000  # Only a program that generates code as it runs gets this far.

OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TORCH = os.path.dirname(getattr(find_spec("torch"), "origin", "torch/")) + os.sep
_PYTHON = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "scripts"))
_GENERATED = ("<frozen", "<eval_with_key>", "<decorator-gen")
_HELPERS = re.compile(r"[/\\](torchinductor_|typing_extensions\.py$)")


class _Owners(dict[str, str]):
    def __missing__(self, path: str) -> str:
        if path.startswith((_TORCH, OURS, *_GENERATED)) or _HELPERS.search(path):
            owner = MACHINERY
        elif not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep)):
            owner = LIBRARY
        else:
            owner = MACHINERY if path.startswith(_PYTHON) else USER
        self[path] = owner
        return owner


OWNERS = _Owners()  # Whose code a file holds.
_WARNED: WeakKeyDictionary[CodeType, dict[Any, Any]] = WeakKeyDictionary()


class Site(NamedTuple):
    """One expression of the user's code. Its text is looked up only for a finding."""

    file: str
    line: int
    end_line: int | None = None
    column: int | None = None
    end_column: int | None = None
    library: Site | None = None
    caller: Site | None = None  # of a backward pass or a step only

    def same_line(self, other: Site | None) -> bool:
        return other is not None and self[:2] == other[:2]

    def same_expression(self, other: Site | None) -> bool:
        """Whatever library code it led to, and whoever called it."""
        return other is not None and self[:5] == other[:5]


def site_at(code: CodeType, offset: int, scope: dict[str, Any] | None = None) -> Site:
    """With the code's globals, the site keeps hold of the text that ran."""
    own = scope is not None and OWNERS[code.co_filename] is USER
    file = file_of(code, scope or {}) if own else code.co_filename
    line, *rest = next(islice(code.co_positions(), max(offset, 0) // 2, None))
    return Site(file, line or code.co_firstlineno, *rest)  # type: ignore[arg-type]


class Sites:
    """Finds sites, and remembers them because a loop asks for the same ones again."""

    def __init__(self) -> None:
        # Keyed by ids of code objects. Holding the code keeps its id from being reused.
        self.known: dict[tuple[int, ...], tuple[Site, object]] = {}
        self.stand_ins: dict[tuple[int, int], tuple[Callable[..., Any], object]] = {}
        self.seen: set[Site] = set()
        self.callers: dict[Site, list[tuple[str, Site]]] = {}  # the user's, when it first ran
        self.novelties = 0  # Rises whenever the program does something for the first time.

    def of(self, frame: FrameType | None) -> Site | None:
        """The innermost line of the user's at or above `frame`."""
        library = None
        while frame is not None:
            owner = OWNERS[frame.f_code.co_filename]
            if owner is not MACHINERY and frame.f_code.co_qualname is not STAND_IN:
                if owner is USER:
                    break
                library = library or frame
            frame = frame.f_back
        else:  # The whole program is installed.
            frame, library = library, None
        if frame is None:
            return None
        key: tuple[int, ...] = (id(frame.f_code), frame.f_lasti)
        if library is not None:
            key += (id(library.f_code), library.f_lasti)
        if (known := self.known.get(key)) is None:
            if len(self.known) > MOST_SITES:
                self.known.clear()
                self.seen.clear()
                self.callers.clear()
            site = site_at(frame.f_code, frame.f_lasti, frame.f_globals)
            if library is not None:
                site = site._replace(library=site_at(library.f_code, library.f_lasti))
            self.novelties += site not in self.seen
            self.seen.add(site)
            self.callers[site] = [
                (each.f_code.co_qualname, site_at(each.f_code, each.f_lasti, each.f_globals))
                for each, _ in islice(walk_stack(frame), 100)
                if OWNERS[each.f_code.co_filename] is USER and each.f_code.co_qualname != STAND_IN
            ]
            known = self.known[key] = (site, (frame.f_code, library and library.f_code))
        return known[0]

    def with_caller(self, frame: Any) -> Site | None:
        site = self.of(frame)
        if site is None or OWNERS[site.file] is not USER:
            return site
        while OWNERS[frame.f_code.co_filename] is not USER or frame.f_code.co_qualname is STAND_IN:
            frame = frame.f_back
        novelties, caller = self.novelties, self.of(frame.f_back)
        self.novelties = novelties  # The same work from another line is nothing new.
        return Site(*site[:-1], caller) if caller and OWNERS[caller.file] is USER else site

    def stand_in(self, frame: FrameType) -> Callable[..., Any]:
        """A function that makes calls as if from `frame`'s line.

        Python attributes, filters and deduplicates a warning by the calling line,
        which would otherwise be the same line of ours for every operation.
        """
        if (tracer := sys.gettrace()) and "coverage" not in type(tracer).__module__:
            return _call  # A debugger would stop in the stand-in as if it were the user's line.
        code = frame.f_code
        key = (id(code), frame.f_lasti)
        if (known := self.stand_ins.get(key)) is None:
            if len(self.stand_ins) > MOST_SITES:
                self.stand_ins.clear()
            disguised = _call.__code__.replace(
                co_qualname=STAND_IN,
                co_filename=code.co_filename,
                co_name=code.co_name,
                co_firstlineno=frame.f_lineno or 1,
            )
            # Only what warnings read: the real globals would keep a finished script's model alive.
            given = frame.f_globals.get("__warningregistry__", _WARNED.setdefault(code, {}))
            scope = {"__name__": frame.f_globals.get("__name__", "<string>")}
            scope["__warningregistry__"] = given
            scope["__builtins__"] = frame.f_builtins  # An import from C looks for it.
            known = self.stand_ins[key] = (FunctionType(disguised, scope), code)
        return known[0]


# One line, since a stand-in has only one to give.
_call = lambda _function, _args, _kwargs: _function(*_args, **_kwargs)  # noqa: E731
