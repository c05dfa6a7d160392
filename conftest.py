"""Rules for the whole test run. This file is at the root so that it covers notebooks/ too."""

import gc
import tempfile
from pathlib import Path

import pytest
from nbval.kernel import RunningKernel
from nbval.plugin import IPyNbFile

from tools import kernels

pytest_plugins = ["tools.notebook_tests"]

ROOT = Path(__file__).parent

# What a newcomer may lack: chromium, g++, the frameworks, MXNet, git.
MAY_SKIP_OUTSIDE_CI = (
    "tests/browser",
    "tests/device",
    "tests/frameworks",
    "tests/project",
    "notebooks",
)


def pytest_addoption(parser):
    parser.addoption(
        "--require-all",
        action="store_true",
        help="fail, rather than skip, the tests that need chromium, MXNet or the frameworks",
    )
    parser.addoption(
        "--slow", action="store_true", help="also run the slow tests and the frameworks"
    )


def execute_as_jupyterlab_does(self, cell_input, allow_stdin=None):
    # nbval keeps no history, so every cell would be number 1, and findings name cells by number.
    return self.kc.execute(cell_input, allow_stdin=allow_stdin, stop_on_error=False)


def pytest_configure(config):
    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    config.add_cleanup(scratch.cleanup)
    kernels.isolate(Path(scratch.name))
    RunningKernel.execute_cell_input = execute_as_jupyterlab_does
    # Set here because nbval would look for a relative path in the working directory.
    config.option.nbval_sanitize_with = str(ROOT / "tests" / "nbval.cfg")


def pytest_ignore_collect(collection_path, config):
    # Importing the frameworks is slow in itself, so a marker would come too late.
    if collection_path == ROOT / "tests" / "frameworks" and not config.option.slow:
        return True
    # Looking for doctests would import the programs that tests run in a child process.
    if collection_path.suffix == ".py" and collection_path.is_relative_to(ROOT / "tests"):
        return not collection_path.name.startswith("test_") or None


def pytest_collection_modifyitems(config, items):
    if not config.option.slow:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    for item in items:
        if isinstance(item.parent, IPyNbFile) and (why := kernels.why_cannot_run(item.parent.nb)):
            item.add_marker(pytest.mark.skip(reason=why))


def pytest_runtest_setup():
    # What outlives a test is mostly imports, which every search of the heap would walk again.
    gc.collect()
    gc.freeze()


def forbid_skip(report, config):
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and config.option.require_all and report.nodeid.startswith(MAY_SKIP_OUTSIDE_CI):
        report.outcome = "failed"
        report.longrepr = f"--require-all forbids this skip. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return forbid_skip((yield), collector.config)
