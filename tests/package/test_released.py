"""What commit 76e312e left on users' disks still works: its pickles, and its notebooks.

`released/playground.py` is that release's `support/playground.py`, unchanged.
"""

import dataclasses
import io
import json
import pickle
import runpy
import subprocess
import sys
import tarfile
from html import escape
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
import whygrad
from whygrad.aliases import MOVED

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((RELEASED / "results.pickle").read_bytes())


def test_pickled_reports_render_whole(pickled):
    kinds = [report.findings[0].kind for report, _ in pickled["reports"]]
    assert kinds == ["modified-in-place", "graph-freed", "no-gradient"]
    for report, picture in pickled["reports"]:
        (finding,) = report.findings
        assert isinstance(report, whygrad.Report) and isinstance(finding.cause, whygrad.Place)
        text, html = " ".join(str(report).split()), report._repr_html_()
        for part in (finding.message, finding.why, finding.fix):
            assert " ".join(part.split()) in text
        for place in (finding.cause, *finding.related):
            assert place.source.strip() in text and escape(place.source.strip()) in html
        assert str(finding.draw()) == picture and "<img" in html
        assert pickle.loads(pickle.dumps(report)).findings == report.findings


def test_pickled_checks_and_flow_tables_render_as_they_did(pickled):
    for result, text, html in pickled["tables"]:
        assert (str(result), result._repr_html_()) == (text, html)
    wrong, right, differing, flow, _ = (result for result, *_ in pickled["tables"])
    assert right and wrong.culprits[0].op == "Double" and differing.differing == ["weight", "bias"]
    assert (flow["cut", "G"], flow["cut", "D"]) == (False, True)


@pytest.mark.parametrize("path", MOVED)
def test_an_old_name_is_found(path):
    module, _, name = path.rpartition(".")
    assert resolve_name(f"whygrad.{module}:{name}") is resolve_name(f"whygrad.{MOVED[path]}")


def test_the_old_start_page_finds_its_lessons():
    from whygrad.findings import LESSONS

    assert LESSONS["graph-freed"].startswith("08")


def test_the_old_playground_and_stepper_work():
    old = runpy.run_path(str(RELEASED / "playground.py"))
    layer = torch.nn.Linear(2, 1)

    def step(detach):
        loss = layer(torch.ones(2)).sum()
        old["show"]({"loss": loss}, {"layer": layer})
        (loss.detach() if detach else loss).backward()

    def steps():
        yield "before", {}, {"layer": layer}
        yield "after", {"loss": layer(torch.ones(2)).sum()}, {"layer": layer}

    panel = old["playground"](step, detach=False)
    assert "<code>layer</code> 1.73" in panel.stage.value and "<img" in panel.stage.value
    panel.children[0].children[0].children[0].value = True
    assert "no-grad-path" in panel.stage.value
    text = old["stepper"](steps)._repr_mimebundle_()["text/plain"]
    assert "1. before\n 1. layer (Linear)" in text and "reached" in text.partition("2. after")[2]


@pytest.mark.slow
def test_the_old_notebooks_run(tmp_path):
    command = ["git", "archive", "76e312e:notebooks"]
    archive = subprocess.run(command, cwd=RELEASED.parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the project's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path)
    # These use the widgets, the pictures and the gradient check, and take little time.
    notebooks = [path for n in ("00", "03", "06", "09", "13") for path in tmp_path.glob(f"{n}_*")]
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", *notebooks]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_a_finding_still_turns_into_json_as_a_dataclass():
    with pytest.raises(RuntimeError), whygrad.watch() as report:
        y = torch.ones(2, requires_grad=True).exp()
        y += 1
        y.sum().backward()
    stored = json.loads(json.dumps(dataclasses.asdict(report)))
    assert report.findings[0].edits and stored["findings"][0]["names"] == ["y"]
