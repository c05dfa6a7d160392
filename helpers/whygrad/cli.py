"""The `whygrad` command."""

import argparse
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from . import launch
from .launch import Refusal
from .report import display
from .report.files import ReportFiles
from .report.findings import Finding
from .report.ignoring import Ignored


def main() -> int:
    parser = argparse.ArgumentParser("whygrad", description="Find the cause of gradient bugs.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        usage="whygrad run [options] (SCRIPT | -m MODULE) [ARGS...]",
        help="run a program as python would, and diagnose it",
        allow_abbrev=False,
    )
    run.add_argument("--json", metavar="FILE", help="write the findings as JSON")
    run.add_argument("--html", metavar="FILE", help="write them as a page, with pictures")
    run.add_argument("--strict", action="store_true", help="exit with status 1 on any finding")
    run.add_argument("--ignore", action="append", default=[], metavar="KIND_OR_NAME")
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    run.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    copy = commands.add_parser("notebooks", help="copy the lessons into a folder")
    copy.add_argument("folder", metavar="DIR", type=Path)
    options = parser.parse_args()
    try:
        return _run(options) if options.command == "run" else _copy_notebooks(options.folder)
    except Refusal as refusal:
        print(f"whygrad: {refusal}", file=sys.stderr)
        return 2


def _run(options: argparse.Namespace) -> int:
    words = options.script[1:] if options.script[:1] == ["--"] else options.script
    words = words if options.module is None else [*options.module, *options.script]
    if not words:
        raise Refusal("name a script, or a module with -m")
    try:
        Ignored(options.ignore)
    except ValueError as error:
        raise Refusal(error) from None
    start = launch.script(words[0]) if options.module is None else launch.module(words[0])
    files = ReportFiles(words[0], options.json, options.html)
    sys.argv = words
    failed = _run_watched(start, options.ignore, files)
    return int(failed or (options.strict and bool(files.report.findings)))


def _run_watched(start: Callable[[], object], ignore: list[str], files: ReportFiles) -> bool:
    """Did an exception end the program? Its own `sys.exit` passes through, unless that says 0."""
    watch = None

    def show(finding: Finding) -> None:
        display.show(finding)
        files.save()  # A run that is killed later still leaves its report.

    def begin_watching() -> None:
        nonlocal watch
        from .watching import Watch

        if threading.current_thread() is threading.main_thread():
            watch = Watch(ignore, show)
            files.report = running.enter_context(watch)
        else:
            display.say("whygrad: torch was imported in another thread, so nothing is watched")

    files.save()
    with ExitStack() as running:
        running.callback(files.save)
        try:
            with launch.AfterImport("torch", begin_watching):
                start()
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
        except BaseException as error:
            if watch is None:
                launch.print_as_python_would(error)
            else:  # The finding comes last, where it is seen.
                watch.conclude(error, first=launch.print_as_python_would)
            if isinstance(error, KeyboardInterrupt):  # Python then ends by the same signal.
                sys.excepthook = lambda *error: None
                raise
            return True
    return False


def _copy_notebooks(folder: Path) -> int:
    package = Path(__file__).parent
    installed = package / "notebooks"
    lessons = installed if installed.is_dir() else package.parents[1] / "notebooks"
    files = [file.relative_to(lessons) for file in sorted(lessons.rglob("*")) if file.is_file()]
    files = [file for file in files if not re.search(r"(^|/)(\.|__pycache__)", file.as_posix())]
    new = [file for file in files if not os.path.lexists(folder / file)]
    try:
        for file in new:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(lessons / file, folder / file)
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None
    kept = f", and left {len(files) - len(new)} that were there" if len(new) < len(files) else ""
    print(f"Copied {len(new)} files into {folder}{kept}. Start with 00_start_here.ipynb.")
    return 0
