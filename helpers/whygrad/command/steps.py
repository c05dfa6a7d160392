"""`--steps N`: stop the program when its Nth optimizer step is over."""

import threading
from collections.abc import Callable
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook

from ..record.events import Level
from ..record.recorder import Recorder
from .launch import Stop


class StepLimit:
    """A listener. It counts steps as the record does, so a wrapper and its optimizer are one."""

    level = Level.OPERATIONS

    def __init__(self, recorder: Recorder, limit: int, end_at_once: Callable[[], None]) -> None:
        self.left, self.end_at_once = limit, end_at_once
        recorder.record.listeners.append(self)
        # After a fault of ours the record falls silent, and the long job must still not run.
        register_optimizer_step_post_hook(lambda *_: self.after_step() if recorder.off else None)

    def after_step(self, *details: object) -> None:
        self.left -= 1
        if self.left == 0 and threading.current_thread() is threading.main_thread():
            raise Stop
        if self.left <= 0:  # The program swallowed the stop, or it would end only this thread.
            self.end_at_once()

    def __getattr__(self, event: str) -> Any:
        return lambda *details: None
