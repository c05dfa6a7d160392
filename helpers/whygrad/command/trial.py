"""Run the program under a watch, in a process of its own, on source text that no file holds."""

import linecache
import os
import pickle
import signal
import sys
import tempfile
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from io import StringIO
from typing import Any

from ..report.findings import Finding
from ..report.watched import Watched
from ..source.sites import OWNERS, USER
from . import launch
from .files import ReportFiles
from .journal import Journal
from .run import Run, Settings

Sources = dict[str, bytes]  # the user's files that were run, by real path


@dataclass
class Outcome:
    sources: Sources
    findings: list[Finding]
    watched: Watched
    failure: str  # empty if the program finished


def run(words: list[str], steps: int | None, sources: Sources) -> Outcome:
    """The child leaves by `SystemExit`, so that it ends as any Python program does."""
    start, files = launch.script(words[0]), ReportFiles("", None, None)

    class Trial(Run):
        def end(self, error: BaseException | None, first: Any = id) -> None:
            super().end(error, first)
            if os.getpid() == self.process:
                pickle.dump(Outcome(sources, self.report.findings, self.watched, repr(error)), pipe)

    with tempfile.TemporaryFile(buffering=0) as pipe:
        if not (child := os.fork()):
            for number in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), number)
            sys.argv = words
            _supply(sources)
            off: Any = dict.fromkeys(
                Settings.__annotations__.keys() - {"files", "first_process"}, False
            )
            settings = Settings(files, **off | {"ignore": [], "steps": steps})
            sys.exit(Trial(settings, Journal()).program(start))
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except KeyboardInterrupt:  # The terminal has told the program too. It may be saving.
            signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
            signal.alarm(10)
            os.waitpid(child, 0)
            sys.exit(130)
        if not pipe.tell():
            return Outcome(sources, [], Watched(), f"it was cut short, with status {status}")
        pipe.seek(0)
        outcome = pickle.load(pipe)
    outcome.failure *= bool(status)
    return outcome


def _supply(sources: Sources) -> None:
    """Import the user's modules from `sources`, and never through a `.pyc`, which may be stale."""
    get_data, get_code = SourceFileLoader.get_data, SourceFileLoader.get_code

    def data(loader: SourceFileLoader, path: str) -> bytes:
        source = get_data(loader, path)
        if path == loader.path and OWNERS[real := os.path.realpath(path)] is USER:
            source = sources.setdefault(real, source)
            linecache.cache[path] = (0, None, StringIO(decode_source(source)).readlines(), path)
        return source

    def code(loader: SourceFileLoader, name: str) -> Any:
        if OWNERS[loader.path] is not USER:
            return get_code(loader, name)
        return loader.source_to_code(data(loader, loader.path), loader.path)

    SourceFileLoader.get_data, SourceFileLoader.get_code = data, code  # type: ignore[method-assign,assignment]
