"""Watch one process, from its import of torch to its end."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..report import display
from ..report.findings import Finding
from . import launch
from .files import ReportFiles

if TYPE_CHECKING:
    from ..watching import Watch


@dataclass
class Settings:
    """The options of `whygrad run` that say how to watch, under the same names."""

    ignore: list[str]
    strict: bool
    steps: int | None
    eager: bool
    html: str | None


class Run:
    def __init__(self, settings: Settings, files: ReportFiles) -> None:
        self.settings, self.files = settings, files
        self.watch: Watch | None = None
        self.running = ExitStack()

    def program(self, start: Callable[[], object]) -> int:
        """The exit status. The program's own `sys.exit` passes through, unless that says 0."""
        with self.running:
            self.running.callback(self.files.save, last=True)
            try:
                with launch.AfterImport("torch", self._begin_watching):
                    start()
            except launch.Stop:
                pass
            except SystemExit as stop:
                if stop.code not in (None, 0):
                    raise
            except BaseException as error:
                if self.watch is None:
                    launch.print_as_python_would(error)
                else:  # The finding comes last, where it is seen.
                    self.watch.conclude(error, first=launch.print_as_python_would)
                if isinstance(error, KeyboardInterrupt):  # Python then ends by the same signal.
                    sys.excepthook = lambda *error: None
                    raise
                return 1
        return self._status()

    def _status(self) -> int:
        return int(self.settings.strict and bool(self.files.report.findings))

    def _begin_watching(self) -> None:
        import torch

        from ..watching import Watch
        from .steps import StepLimit

        if threading.current_thread() is not threading.main_thread():
            display.say("whygrad: torch was imported in another thread, so nothing is watched")
            return
        if self.settings.eager:  # Switching Dynamo off instead would rename `state_dict` keys.
            torch.compiler.set_stance("force_eager")
        self.watch = Watch(self.settings.ignore, self._show, plotted=bool(self.settings.html))
        self.files.report = self.running.enter_context(self.watch)
        if self.settings.steps:
            StepLimit(self.watch.recorder, self.settings.steps, self._end_at_once)

    def _show(self, finding: Finding) -> None:
        display.show(finding)
        self.files.save()  # A run that is killed later still leaves its report.

    def _end_at_once(self) -> None:
        self.running.close()
        with suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
        os._exit(self._status())
