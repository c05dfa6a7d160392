"""The files that `whygrad run` writes. They replace an earlier report, and nothing else."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..launch import Refusal
from .display import say
from .findings import Report, launcher_rank
from .html import report_page
from .json import report_json


class ReportFiles:
    def __init__(self, title: str, json: str | None, html: str | None) -> None:
        self.report, self.process = Report(), os.getpid()
        self.writers: dict[Path, Callable[[Report], str]] = {}
        if json is not None:
            self.writers[_claim(json, '"findings"')] = report_json
        if html is not None:
            if (page := _claim(html, 'content="whygrad"')) in self.writers:
                raise Refusal("--json and --html name the same file")
            self.writers[page] = partial(report_page, title=title)

    def save(self) -> None:
        if os.getpid() != self.process:  # A forked child ends by the same road.
            return
        for path, render in self.writers.items():
            try:
                path.write_text(render(self.report), encoding="utf-8", errors="backslashreplace")
            except OSError as error:
                say(f"whygrad: cannot write {path}: {error.strerror}")


def _claim(name: str, signature: str) -> Path:
    """Where this process writes. `signature` is text near the start of a report of ours."""
    path = Path(name).absolute()
    if (rank := launcher_rank()) is not None:
        path = path.with_name(f"{path.stem}.rank{rank}{path.suffix}")
    try:
        old = path.read_text(errors="replace").strip() if path.is_file() else ""
        if old not in ("", "{}") and not (old[0] in "{<" and signature in old[:400]):
            raise Refusal(f"{name} exists and is not a whygrad report; choose another path")
        path.open("a").close()
    except OSError as error:
        raise Refusal(f"cannot write {name}: {error.strerror}") from None
    return path
