"""Hold each suspicion until the run confirms or disproves it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...report.findings import Finding

PATIENCE = 3  # steps in a row before a likely mistake is called one
LONG_WAIT = 200  # steps to wait where a schedule or a rare branch could explain it


class Suspicion(NamedTuple):
    """A finding made while the evidence is at hand, and shown once it is certain.

    `verdict(ending)` says True to show it, False to drop or withdraw it, and None to wait.
    """

    finding: Finding
    verdict: Callable[[bool], bool | None] | None = None  # None if it is certain already


class Docket:
    def __init__(
        self, publish: Callable[[Finding], None], withdraw: Callable[[Finding], None]
    ) -> None:
        self.publish, self.withdraw = publish, withdraw
        self.clear()

    def clear(self) -> None:
        self.waiting: list[Suspicion] = []
        self.shown: list[Suspicion] = []  # but still to be withdrawn if the run disproves them

    @property
    def is_open(self) -> bool:
        return bool(self.waiting or self.shown)

    def add(self, suspicions: Iterable[Suspicion]) -> None:
        for suspicion in suspicions:
            if suspicion.verdict is None:
                self.publish(suspicion.finding)
            else:
                self.waiting.append(suspicion)

    def review(self, ending: bool = False) -> None:
        for suspicion in list(self.shown):
            if suspicion.verdict and suspicion.verdict(ending) is False:
                self.shown.remove(suspicion)
                self.withdraw(suspicion.finding)
        waiting, self.waiting = self.waiting, []
        for suspicion in waiting:
            verdict = suspicion.verdict and suspicion.verdict(ending)
            if verdict:
                self.shown.append(suspicion)
                self.publish(suspicion.finding)
            elif verdict is None:
                self.waiting.append(suspicion)
