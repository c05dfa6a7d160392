"""A pytest plugin that makes one run of each notebook serve all of its tests.

nbval's kernel starts in a folder that holds only that notebook, and imports whygrad from a wheel
built here. After the last cell, the same kernel tries the exercise and works the playgrounds.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
from nbformat import NotebookNode
from nbval import plugin as nbval
from nbval.kernel import RunningKernel

ROOT = Path(__file__).resolve().parents[1]
ANSWERS = runpy.run_path(str(ROOT / "tests/project/exercise_answers.py"))["ANSWERS"]
PLAYGROUND_AUDIT = ROOT / "tests/project/playground_audit.py"


def tagged(notebook: NotebookNode, tag: str) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def solution_code(cell: NotebookNode) -> str:
    blocks = re.findall(r"^```python\n(.*?)^```", cell.source, flags=re.DOTALL | re.MULTILINE)
    if len(blocks) != 1 or "<details>" not in cell.source:
        pytest.fail("A solution is a <details> with one python block.", pytrace=False)
    return blocks[0]


def answers(name: str, notebook: NotebookNode) -> list[tuple[str, str]]:
    """Each attempt at a notebook's exercise: words that its verdict must hold, and its code."""
    (exercise,), (solution,) = tagged(notebook, "exercise"), tagged(notebook, "solution")
    bases = {"start": exercise.source, "solution": solution_code(solution)}
    attempts = [("Not yet: ", bases["start"]), ("Solved: ", bases["solution"])]
    for words, base, *edits in ANSWERS.get(name.partition("_")[0], []):
        code = bases[base]
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in code, f"{name}: the {base} has no {old!r}"
            code = code.replace(old, new)
        attempts.append((words, code))
    return attempts


@cache
def installed_wheel(scratch: Path) -> Path:
    """Build a wheel and unpack it, which is all that installing pure Python does."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", scratch / "dist"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(scratch.glob("dist/*.whl"))) as wheel:
        wheel.extractall(scratch / "wheel")
    return scratch / "wheel"


def pytest_configure(config: pytest.Config) -> None:
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    start_beside_the_others = nbval.IPyNbFile.setup

    def start_alone(self: nbval.IPyNbFile) -> None:
        empty = tempfile.mkdtemp(dir=folder.name)
        shutil.copy(self.path, empty)
        self.wheel = installed_wheel(Path(folder.name))

        def kernel(name: str, cwd: str, **options: object) -> RunningKernel:
            return RunningKernel(name, cwd=empty, **options)

        with (
            mock.patch.dict(os.environ, PYTHONPATH=str(self.wheel)),
            mock.patch.object(nbval, "RunningKernel", kernel),
        ):
            start_beside_the_others(self)

    nbval.IPyNbFile.setup = start_alone


class InKernel(pytest.Item):
    def run(self, code: str) -> str:
        """Run a cell in the notebook's kernel, and return what it prints and its result."""
        messages = []
        reply = self.parent.kernel.kc.execute_interactive(
            code, output_hook=messages.append, timeout=3 * self.config.option.nbval_cell_timeout
        )["content"]
        if reply["status"] != "ok":
            pytest.fail(f"{reply['ename']}: {reply['evalue']}\nin:\n{code}", pytrace=False)
        contents = [message["content"] for message in messages]
        return "".join(
            content["text"]
            if content.get("name") == "stdout"
            else content.get("data", {}).get("text/plain", "")
            for content in contents
        )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}::{self.name}"


class RanAlone(InKernel):
    def runtest(self) -> None:
        assert self.run("import os; print(*os.listdir())").strip() == self.path.name
        homes = self.run(
            "import sys\n"
            "for name in {'whygrad', 'whygrad_lessons'} & set(sys.modules):\n"
            "    print(sys.modules[name].__file__)"
        )
        assert all(Path(home).is_relative_to(self.parent.wheel) for home in homes.splitlines())


class Playgrounds(InKernel):
    def runtest(self) -> None:
        audit = f"__import__('runpy').run_path({str(PLAYGROUND_AUDIT)!r})['audit']"
        assert int(self.run(f"{audit}(Out.values())")) > 0


class Exercise(InKernel):
    def runtest(self) -> None:
        (checker,), wrong = tagged(self.parent.nb, "checker"), []
        for words, code in answers(self.path.stem, self.parent.nb):
            self.run(code)
            verdict = self.run(checker.source)
            if words not in verdict or verdict.startswith("Solved") != words.startswith("Solved"):
                wrong.append(f"{code}\nexpected: {words}\nfound: {verdict}")
        if wrong:
            pytest.fail("\n\n".join(wrong), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector):
    report = yield
    if isinstance(collector, nbval.IPyNbFile) and report.passed:
        tests = {"alone": RanAlone}
        if any(re.search(r"^playground\(", cell.source, re.M) for cell in collector.nb.cells):
            tests["playgrounds"] = Playgrounds
        if tagged(collector.nb, "exercise"):
            tests["exercise"] = Exercise
        report.result += [kind.from_parent(collector, name=name) for name, kind in tests.items()]
    return report
