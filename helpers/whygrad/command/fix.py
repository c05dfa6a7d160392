"""`whygrad fix`: the patch goes to standard output, and all else to standard error."""

import os
import shutil
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from textwrap import indent

from ..fix.patches import unified
from ..report.display import say, show
from ..report.findings import Finding
from ..report.text import fill
from . import trial
from .launch import Refusal, script
from .proof import Search, identity
from .trial import Sources


def fix(words: list[str], steps: int | None, write: bool) -> int:
    """The exit status is 0 if the program, with the patch, finishes without a finding."""
    if not (find_spec("libcst") and hasattr(os, "fork")):
        raise Refusal("fix needs libcst (pip install libcst), and Linux, macOS or WSL")
    script(words[0])
    say(f"whygrad will run {words[0]} several times, each for {steps or 'all of its'} steps.")
    original, given_up = Sources(), set[object]()

    def run(sources: Sources) -> trial.Outcome:
        outcome = trial.run(words, steps, sources)
        original.update(outcome.sources | original)  # A file's first run is before any edit of it.
        return outcome

    last = run({})
    while left := [finding for finding in last.findings if identity(finding) not in given_up]:
        given_up.add(identity(finding := min(left, key=lambda each: each.severity)))
        _explain(finding, search := Search(run, last, finding))
        last = next(iter(search.proved.values()), last)
    changed = {file: new for file, new in last.sources.items() if new != original[file]}
    if changed:
        sys.stdout.buffer.write(_diff(original, changed))
        sys.stdout.flush()
        _write(original, changed) if write else say("Nothing was written: --write applies this.")
    elif not last.findings:
        ending = f"The program failed: {last.failure}" if last.failure else last.watched
        say(f"No findings. {ending}")
    return int(bool(last.failure or last.findings))


def _explain(finding: Finding, search: Search) -> None:
    before, finding.edit = search.before, ""
    show(finding)
    for sources, fault in [] if search.proved else search.failed:
        _show_diff(f"tried: After this edit, {fault}", before.sources, sources)
    for order, (effect, after) in enumerate(search.proved.items()):
        if order:
            _show_diff(f"or: This passed too. {effect}", before.sources, after.sources)
            continue
        gone = "error" if finding.severity == "error" else "finding"
        grew = gone == "finding" and after.watched.trained > before.watched.trained
        gains = f"These now train: `{'`, `'.join(finding.names)}`. " * bool(grew and finding.names)
        proof = f"With the patch the {gone} is gone, and no new finding came. {gains}"
        say(fill(f"proof: {proof}{after.watched} {effect}", 0) + "\n")
    if not search.proved:
        say("whygrad has no proved edit for this finding.")


def _show_diff(text: str, old: Sources, new: Sources) -> None:
    say(f"{fill(text, 0)}\n{indent(_diff(old, new).decode(errors='replace'), '  ')}")


def _diff(old: Sources, new: Sources) -> bytes:
    files = [file for file in new if file in old]
    return b"".join(unified(old[f], new[f], os.fsencode(os.path.relpath(f))) for f in files)


def _write(original: Sources, changed: Sources) -> None:
    """Every file or none. A signal waits until that is done."""
    drafts = {file: Path(file).with_name(f".whygrad-{os.urandom(8).hex()}") for file in changed}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        for file, draft in drafts.items():
            with open(file, "r+b") as current:  # It must be writable, though it is only replaced.
                if current.read() != original[file]:
                    raise Refusal(f"{file} has changed meanwhile, so nothing was written")
            draft.write_bytes(changed[file])
            shutil.copymode(file, draft)
        for file, draft in drafts.items():
            say(f"Wrote {draft.replace(file)}.")
    except OSError as error:
        raise Refusal(f"cannot write {file}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
