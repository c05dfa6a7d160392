"""whygrad as a user gets it: from a wheel or a git URL, far from the checkout, with no network."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import run

BUGGY_SCRIPT = """\
import torch
weight = torch.ones(3, requires_grad=True)
hidden = weight.exp()
hidden += 1
hidden.sum().backward()
"""
PIP = ["-m", "pip", "--isolated", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation"]


def call(*command, cwd, **variables):
    environment = os.environ | {"PIP_CONFIG_FILE": os.devnull, "PYTHONPATH": ""} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as it is now, with the litter that JupyterLab leaves."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(run.ROOT / name, copy)
    for name in ("helpers", "notebooks"):
        shutil.copytree(run.ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "notebooks" / ".ipynb_checkpoints").mkdir(exist_ok=True)
    (copy / "notebooks" / ".ipynb_checkpoints" / "draft-checkpoint.ipynb").write_text("{}")
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, *PIP, "wheel", "--no-deps", *OFFLINE, source, cwd=folder)
    return next(folder.glob("whygrad-*.whl"))


@pytest.fixture(scope="module")
def git_url(source):
    if shutil.which("git") is None:
        pytest.skip("needs git")
    isolated = {"GIT_CONFIG_GLOBAL": os.devnull}
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "--message=Snapshot"]):
        call("git", *command, cwd=source, **isolated)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module")
def users_packages(tmp_path_factory):
    """Links to all that is installed here, torch included, except whygrad."""
    folder = tmp_path_factory.mktemp("packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "whygrad" not in entry.name:
            try:
                (folder / entry.name).symlink_to(entry)
            except OSError:
                pytest.skip("needs symbolic links")
    return folder


class Installation:
    def __init__(self, prefix, requirement, users_packages):
        venv.create(prefix, symlinks=True)
        paths = sysconfig.get_paths("venv", vars={"base": prefix, "platbase": prefix})
        Path(paths["purelib"], "users_packages.pth").write_text(str(users_packages))
        self.prefix = prefix
        self.python = shutil.which("python", path=paths["scripts"])
        call(self.python, *PIP, "install", *OFFLINE, "--report=pip.json", requirement, cwd=prefix)
        report = json.loads((prefix / "pip.json").read_text(encoding="utf-8"))
        self.installed = [package["metadata"]["name"] for package in report["install"]]
        self.whygrad = shutil.which("whygrad", path=paths["scripts"])


@pytest.fixture(scope="module", params=["wheel", pytest.param("git_url", marks=pytest.mark.slow)])
def installation(request, users_packages, tmp_path_factory):
    requirement = request.getfixturevalue(request.param)
    return Installation(tmp_path_factory.mktemp("user"), requirement, users_packages)


def test_wheel_holds_the_package_and_the_notebooks_and_no_litter(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    notebooks = {f"whygrad/notebooks/{path.name}" for path in run.ROOT.glob("notebooks/*.ipynb")}
    assert notebooks | {"whygrad/py.typed", "whygrad_lessons/playground.py"} <= names
    assert [name for name in names if "checkpoint.ipynb" in name or name[:7] != "whygrad"] == []


def test_installing_leaves_torch_alone(installation):
    assert installation.installed == ["whygrad"]


def test_whygrad_run_names_the_line(installation, tmp_path):
    (tmp_path / "train.py").write_text(BUGGY_SCRIPT)
    command = [installation.whygrad, "run", "--json", "report.json", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode != 0
    (finding,) = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))["findings"]
    assert (finding["kind"], finding["cause"]["line"]) == ("modified-in-place", 4)
    assert "hidden += 1" in done.stderr
    assert str(run.ROOT / "notebooks") not in done.stderr


def test_the_lessons_come_out_of_the_package(installation, tmp_path):
    call(installation.whygrad, "notebooks", "my lessons", cwd=tmp_path)
    copied = {path.name for path in (tmp_path / "my lessons").iterdir()}
    assert copied == {path.name for path in run.ROOT.glob("notebooks/*.ipynb")}
