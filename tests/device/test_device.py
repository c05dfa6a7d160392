"""Run the tests in `*_on_device.py`, all in one child: the device changes its process for good.

To run some of them directly: python -m pytest tests/device/itself_on_device.py
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("g++"), reason="the test device is compiled with g++")
@pytest.mark.skipif(sys.platform != "linux", reason="the test device is built for Linux only")
def test_on_a_device():
    files = sorted(Path(__file__).parent.glob("*_on_device.py"))
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", *files]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
