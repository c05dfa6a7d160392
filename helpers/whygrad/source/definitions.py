"""The lines of a function that has run and left no frame."""

import dis
import inspect
from itertools import pairwise
from types import CodeType
from typing import Any

from .sites import MACHINERY, OWNERS, Site, site_at


def code_of(function: Any) -> CodeType | None:
    """None for PyTorch's own."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return None if code is None or OWNERS[code.co_filename] is MACHINERY else code


def definition(code: CodeType) -> Site:
    """The `def` line, below any decorators."""
    lines, first = inspect.getsourcelines(code)
    return Site(code.co_filename, first + [line.strip()[:1] == "@" for line in lines].index(False))


def returning(code: CodeType | None) -> Site | None:
    """Where it returns something other than a plain None. If that is several places, its `def`."""
    pairs = pairwise(dis.get_instructions(code) if code else ())
    ends = [b.offset for a, b in pairs if b.opname == "RETURN_VALUE" and a.argrepr != "None"]
    sites = {site_at(code, offset) for offset in ends if code}
    return definition(code) if code and len(sites) > 1 else next(iter(sites), None)
