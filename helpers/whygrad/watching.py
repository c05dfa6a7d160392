"""`watch()` and `explain()`: record a program, diagnose it, and present what is found."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterable
from types import FrameType, TracebackType

from torch import Tensor

from .checks.raised import Failure, recognise
from .checks.silent import Auditor, Docket
from .compat.modes import unobserved
from .record import patches, tracebacks
from .record.history import Moment
from .record.recorder import Recorder
from .report import display
from .report.findings import Finding, Report
from .report.ignoring import Ignored

_SAME_CUT = {"no-gradient", "not-optimized", "detached-loss-term"}  # One line can cause all three.


def watch(ignore: str | Iterable[str] = ()) -> "Watch":
    """Diagnose whatever runs inside `with watch() as report:`, without changing what it does.

    Each finding is shown once it is certain, and is kept in `report.findings`. PyTorch's own
    exception still propagates. `ignore` lists kinds of finding, and names of tensors or modules
    (`*` matches anything), that are meant.
    """
    return Watch(ignore)


def explain(error: BaseException | None = None) -> Report:
    """Diagnose an error that has already happened, from its traceback.

    By default that is the one being handled, or else the last one at the prompt.
    """
    if error is None:
        error = sys.exception() or getattr(sys, "last_value", None)
    if error is None:
        return Report(remark="There is no error to explain.")
    if not isinstance(error, BaseException):
        raise TypeError(f"explain() takes an exception, not a {type(error).__name__}")
    for each in tracebacks.chain(error):
        if rule := recognise(each):
            try:
                with unobserved():
                    return Report([rule(Failure(each, patches.current_record()))])
            except Exception as fault:
                _warn(fault)
                return Report(remark="whygrad could not explain this error.")
    return Report(
        remark=f"This {type(error).__name__} is not an autograd error that whygrad knows."
    )


class Watch:
    """A context manager. It may be entered again, and adds to the same report."""

    last_concluded = 0  # the id of the last error that a watch has dealt with

    def __init__(
        self, ignore: str | Iterable[str] = (), show: Callable[[Finding], None] = display.show
    ) -> None:
        self.ignored = Ignored(ignore)
        self.report, self.show = Report(), show
        self.depth = 0
        self.repeats: dict[object, Finding] = {}
        self.shown_inside: list[Finding] = []
        self.held: list[tuple[str, Finding, Moment]] = []  # errors on their way up

    def __enter__(self) -> Report:
        self.depth += 1
        if self.depth == 1:
            outer, self.crashed = patches.current(), False
            self.recorder = outer or Recorder(_warn)
            self.auditor = Auditor(self.recorder.record, Docket(self.publish, self.withdraw))
            self.recorder.record.listeners.append(self.auditor)
            self.recorder.watches.append(self)
            if outer is None:
                try:
                    patches.install(self.recorder)
                except Exception as fault:
                    self.recorder.fault(fault)
        return self.report

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.depth -= 1
        if self.depth:
            return
        recorder = self.recorder
        try:
            self.conclude(error)
            recorder.safely(self.auditor.finish, not self.crashed)
        finally:
            recorder.record.listeners.remove(self.auditor)
            recorder.watches.remove(self)
            for outer in recorder.watches:
                outer.shown_inside = [*self.report.findings]
            self.auditor.release()
            del self.recorder, self.auditor
            if not recorder.watches:
                patches.uninstall(recorder)

    def failed(self, error: BaseException, operands: list[Tensor], frame: FrameType | None) -> None:
        """Diagnose now, while the tensors are alive. Show it once the error's fate is known."""
        if not (rule := recognise(error)):
            return
        self._release(None)
        failure = Failure(error, self.recorder.record, operands, frame)
        site = failure.site
        # A loop that swallows the same error at every step need not pay for it each time.
        finding = self.repeats.get((rule, site))
        familiar = (known for known in self.report.findings if known.count > 2)
        if finding is None or not any(_same(known, finding) for known in familiar):
            finding = self.repeats[rule, site] = rule(failure)
        self.held.append((str(error), finding, Moment(self.recorder.record.time, site)))

    def conclude(
        self, error: BaseException | None, first: Callable[[BaseException], object] = id
    ) -> None:
        """Show what is known about `error`, which has ended a block, after `first` has seen it."""
        if error is not None:
            self.crashed, Watch.last_concluded = not isinstance(error, SystemExit), id(error)
            with contextlib.suppress(Exception):  # Also after a fault, when `safely` does nothing.
                tracebacks.tidy(error)
            first(error)
        self.recorder.safely(self._release, error)

    def _release(self, error: BaseException | None) -> None:
        escaped = {str(each): each for each in tracebacks.chain(error) if recognise(each)}
        if escaped and not any(text in escaped for text, _, _ in self.held):
            self.failed([*escaped.values()][-1], [], None)
        held, self.held = self.held, []
        for text, finding, moment in held:
            if text in escaped or not self.recorder.record.library_went_on(moment):
                self.publish(finding)  # Unless a library tried something, caught it and went on.

    def publish(self, finding: Finding) -> None:
        if finding in self.ignored:
            return
        known = next((known for known in self.report.findings if _same(known, finding)), None)
        if known is not None:
            known.count += known.kind == finding.kind
            known.names += [name for name in finding.names if name not in known.names]
            return
        self.report.findings.append(finding)
        if self is self.recorder.watches[-1] and finding not in self.shown_inside:
            self.show(finding)  # Nested watches all find it. The innermost shows it.

    def withdraw(self, finding: Finding) -> None:
        kept = [known for known in self.report.findings if known is not finding]
        if len(kept) < len(self.report.findings) and self is self.recorder.watches[-1]:
            display.say(
                f"whygrad withdraws this, since the run has disproved it: {finding.message}"
            )
        self.report.findings[:] = kept


def _same(first: Finding, second: Finding) -> bool:
    """One mistake is one finding."""
    if first.kind != second.kind and not {first.kind, second.kind} <= _SAME_CUT:
        return False
    if first.cause is None or second.cause is None:
        return first.message == second.message
    return (first.cause.file, first.cause.line) == (second.cause.file, second.cause.line)


def _warn(fault: Exception) -> None:
    text = f"whygrad met a fault of its own and has stopped; your code is not affected: {fault!r}"
    try:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    except Warning:  # Under `-W error`, a warning would stop the user's run.
        display.say(text)
