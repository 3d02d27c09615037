import os
import platform
import re
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Each test works in a folder of its own, and has its own cache, store and TMPDIR."""
    for name in ("TMPDIR", "XDG_CACHE_HOME", "XDG_DATA_HOME", "PWD"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("TILEWISE_CACHE_DIR", "TILEWISE_STORE", "TILEWISE_WINNERS_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(os.environ["PWD"])


@pytest.fixture
def tracing():
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 8):
        pytest.skip("needs Linux 5.8, to see which files a command opens")


@pytest.fixture
def opencl():
    if not any(Path("/etc/OpenCL/vendors").glob("*.icd")):
        pytest.skip("needs an OpenCL driver")
