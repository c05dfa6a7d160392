"""The text that really ran. A file may be saved again, or deleted, while its old code runs on."""

import __future__

import linecache
import os
import tokenize
import warnings
from functools import cached_property, lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

_versions: dict[str, dict[int, list[str]]] = {}  # by path, then by time of saving


class File(str):
    """The path of a piece of running code, which remembers what the file held."""

    code: CodeType | None  # None if a tool has rewritten it, so that no text would compile to it
    texts: list[list[str]]

    def __reduce__(self) -> Any:
        return str, (str(self),)

    @cached_property
    def lines(self) -> list[str]:
        if self.code is None:
            return self.texts[0]
        flags = self.code.co_flags & __future__.annotations.compiler_flag
        return next((t for t in self.texts if self.code in _compiled("".join(t), flags)), [])


def file_of(code: CodeType, scope: dict[str, Any]) -> str:
    """Reads the file now, and leaves checking it against `code` until it is quoted."""
    path, cached = code.co_filename, linecache.cache.get(code.co_filename, ())
    if cached[1:2] == (None,):  # A notebook's cell, which cannot change.
        return path
    versions = _versions.get(path, {})
    try:
        if (saved := os.stat(path).st_mtime_ns) not in versions:
            with tokenize.open(path) as source:
                versions = dict([*versions.items(), (saved, source.readlines())][-4:])
            _versions[path] = versions
    except (OSError, SyntaxError, ValueError):
        if not versions:
            return path
    file = File(path)
    file.code, file.texts = code, [*reversed(versions.values())]
    if type(scope.get("__loader__")) not in (SourceFileLoader, type(None)):  # pytest's, for one.
        file.code = None
    return file


def lines_of(file: str) -> list[str]:
    """Empty if the text that ran is no longer to be had."""
    return file.lines if isinstance(file, File) else linecache.getlines(file)


@lru_cache(maxsize=8)
def _compiled(text: str, flags: int) -> list[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has already given them once.
            codes = [compile(text, "", "exec", flags, dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError):
        return []
    for code in codes:  # The list grows as we go.
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return codes
