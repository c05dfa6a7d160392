"""nbval can pass while it checks nothing. These tests close each way in which it does."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_output
from nbval.plugin import find_comment_markers, get_sanitize_patterns

from tools.kernels import NOTEBOOKS

SAVED = sorted(NOTEBOOKS.glob("*.ipynb"))


def blind_spots(cells) -> list[str]:
    """Name the cells whose saved output nbval would not hold against a fresh run."""
    spots = []
    code_cells = [cell for cell in cells if cell.cell_type == "code" and cell.source.strip()]
    for number, cell in enumerate(code_cells, start=1):
        tags = set(cell.metadata.get("tags", []))
        ignored = bool(tags & {"nbval-ignore-output", "pytest-validate-ignore-output"})
        raises = bool(tags & {"raises-exception", "nbval-raises-exception"})
        has_error = any(output.output_type == "error" for output in cell.outputs)
        faults = {
            "was not saved from one run, top to bottom": cell.execution_count != number,
            "is skipped": "nbval-skip" in tags,
            "steers nbval by a comment": any(find_comment_markers(cell.source)),
            "has its output ignored, and is not a timing": ignored and "timing" not in tags,
            "has its error ignored": raises and ignored,
            "should raise, but was saved without an error": raises and not has_error,
        }
        spots += [f"code cell {number} {fault}" for fault, found in faults.items() if found]
    return spots


def cell(source, *tags, printed=None, error=None, count=1):
    outputs = [new_output("stream", text=printed)] if printed else []
    if error:
        outputs.append(new_output("error", ename=error[0], evalue=error[1], traceback=[]))
    return new_code_cell(source, execution_count=count, outputs=outputs, metadata={"tags": [*tags]})


# Each of these is wrong, and nbval lets it pass.
UNCHECKED = {
    "stripped": [cell("print(1)", count=None)],
    "one-cell-unrun": [cell("print(1)", printed="1\n"), cell("print(2)", count=None)],
    "ignored": [cell("print(1)", "nbval-ignore-output", printed="2\n")],
    "ignored-by-comment": [cell("# NBVAL_IGNORE_OUTPUT\nprint(1)", printed="2\n")],
    "skipped": [cell("x = 1"), cell("1 / 0", "nbval-skip", count=2)],
    "never-raises": [cell("x = 1", "raises-exception")],
    "error-ignored": [
        cell("x = 1", "raises-exception", "nbval-ignore-output", "timing", error=("KeyError", "1"))
    ],
}

# And these, nbval must catch by itself.
CHECKED = {
    "wrong-number": [cell("print(0.25)", printed="0.26\n")],
    "outputs-deleted": [cell("print(1)")],
    "wrong-message": [cell("{}[1]", "raises-exception", error=("KeyError", "2"))],
    "stopped-raising": [cell("x = 1", "raises-exception", error=("KeyError", "1"))],
}

HONEST = [
    cell("print(object())", printed="<object object at 0x1f>\n"),
    cell("{}[1]", "raises-exception", error=("KeyError", "1"), count=2),
    cell("print(get_ipython().history_manager.input_hist_raw[2])", printed="{}[1]\n", count=3),
]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_nbval_checks_every_cell(path):
    assert blind_spots(nbformat.read(path, as_version=4).cells) == []


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_outputs_name_no_folder_of_the_machine_that_saved_them(path):
    outputs = [cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells]
    assert re.findall(r"\.venv/|site-packages/|/tmp/|ipykernel_\d+", json.dumps(outputs)) == []


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_no_timeout_was_saved_as_the_error_that_a_cell_shows(path):
    outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", [])]
    assert [output.evalue for output in outputs if "Timed out" in output.get("evalue", "")] == []


def test_this_run_compares_the_outputs_of_all_notebooks(pytestconfig):
    assert pytestconfig.option.nbval
    assert not pytestconfig.option.nbval_lax
    assert "notebooks" in pytestconfig.getini("testpaths")
    assert SAVED


def test_every_sanitiser_rule_is_read(pytestconfig):
    text = Path(pytestconfig.option.nbval_sanitize_with).read_text(encoding="utf-8")
    assert len(get_sanitize_patterns(text)) == len(re.findall(r"^regex", text, re.MULTILINE)) > 0


@pytest.mark.parametrize("name", UNCHECKED)
def test_guard_catches_what_nbval_lets_pass(name):
    assert blind_spots(UNCHECKED[name])


def test_guard_accepts_an_honest_notebook():
    assert blind_spots(HONEST) == []


@pytest.mark.slow
def test_nbval_catches_wrong_outputs_but_not_the_blind_spots(check_notebooks):
    assert check_notebooks(UNCHECKED | CHECKED | {"honest": HONEST}) == set(CHECKED)


def test_ci_turns_a_skip_into_a_failure(check_notebooks):
    notebooks = {"notebooks/skipped": UNCHECKED["skipped"], "notebooks/honest": HONEST}
    assert check_notebooks(notebooks, "--require-all") == {"notebooks/skipped"}
