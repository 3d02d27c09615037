"""These tests use the executable as a user would, and read what it leaves with other readers."""

import contextlib
import csv
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TILEWISE = Path(os.environ.get("TILEWISE_BUILD_DIR", ROOT / "build")).resolve() / "tilewise"
FORMATS = ROOT / "tests/faults/formats"


def run(*command, status=0):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=300, check=False
    )
    assert status is None or done.returncode == status, done.stderr
    return done


def tilewise(*arguments, status=0):
    return run(TILEWISE, *arguments, status=status)


def search(*arguments):
    return json.loads(tilewise("tune", *arguments, "--format", "json").stdout)


def winner(*arguments):
    return search(*arguments)["best"]["configuration"]


def start(*arguments, output=subprocess.DEVNULL):
    command = [TILEWISE, *map(str, arguments)]
    return subprocess.Popen(command, stdout=output, stderr=output, text=True)


def use_stand_in_gpu(monkeypatch, log):
    worker = ROOT / "tests/cli/stand_in_worker.py"
    script = write_script("worker.sh", f'exec "{sys.executable}" -S "{worker}"')
    monkeypatch.setenv("TILEWISE_WORKER", script)
    monkeypatch.setenv("STAND_IN_LOG", log)


def skip_without_nvrtc(done):
    if "NVRTC can't be loaded" in done.stderr:
        pytest.skip("needs NVRTC")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def lines_of(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def names_in(folder):
    return sorted(entry.name for entry in Path(folder).iterdir())


def write_json(name, content):
    Path(name).write_text(json.dumps(content))
    return name


def write_script(name, body):
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)
    return f"./{name}"


def write_spec(command, name="spec.json", **values):
    """An exhaustive search that runs a command once for each combination of the values."""
    parameters = [
        {"Name": key, "Type": "int" if isinstance(each[0], int) else "string", "Values": list(each)}
        for key, each in values.items()
    ]
    spec = {
        "ConfigurationSpace": {"TuningParameters": parameters},
        "Search": {"Name": "exhaustive"},
        "Timing": {"Warmup": 0, "MaxRepeats": 1},
        "CommandSpecification": command,
    }
    return write_json(name, spec)


def stored(store):
    """Each measurement, in order. It reads a copy, so that any recovery is left to Tilewise."""
    store = Path(store)
    with tempfile.TemporaryDirectory() as folder:
        for file in store.parent.glob(store.name + "*"):
            shutil.copy(file, folder)
        with contextlib.closing(sqlite3.connect(Path(folder, store.name))) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            if not database.execute("SELECT * FROM sqlite_master").fetchall():
                return []
            return database.execute(
                "SELECT kernel, problem, settings, run, status, metrics FROM measurements "
                "JOIN configurations ON configurations.id = configuration "
                "JOIN experiments ON experiments.id = experiment ORDER BY measurements.id"
            ).fetchall()


def family():
    """The ids and programs of this test's living descendants, which its TMPDIR marks."""
    mark = f"TMPDIR={os.environ['TMPDIR']}".encode()
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in (process / "environ").read_bytes().split(b"\0"):
                found[int(process.name)] = (process / "comm").read_text().strip()
    return found
