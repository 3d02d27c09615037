"""The end of a program whose daemon threads are in our calls. test_runtime.py has it on a GPU."""

import subprocess
import sys
import time

import pytest

# Each new shape is planned, which uses PyTorch's views. The handler is older than ours, so it
# runs later, and it needs the threads to go on.
PLANNING = """
import atexit, itertools, sys, threading, torch, tilewise

calls = threading.Semaphore(0)
atexit.register(lambda: print(all(calls.acquire(timeout=30) for _ in range(300))))
b = torch.empty(2000, 8, dtype=torch.half, device="meta")
b_turned, results = b.T, []

def work(operands):
    for a in itertools.cycle(operands):
        results.append(tilewise.matmul(a, b_turned))
        calls.release()

tilewise.matmul(b.T, b)
for first in (1, 2):
    operands = [b[:rows] for rows in range(first, 2000, 2)]
    threading.Thread(target=work, args=(operands,), daemon=True).start()
sys.exit(7)
"""


def test_a_program_keeps_its_status_while_daemon_threads_plan():
    pytest.importorskip("torch")
    ended = subprocess.run([sys.executable, "-c", PLANNING], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (7, "True\n"), ended.stderr


# The exit comes as NVRTC starts its first compile.
COMPILING = """
import sys, threading, time, tilewise
from pathlib import Path

problem = {"m": 64, "n": 512, "k": 512, "epilogue": "bias_gelu"}
work = lambda: tilewise.precompile([problem], device="h100")
(thread := threading.Thread(target=work, daemon=True)).start()
while thread.is_alive() and "libnvrtc" not in Path("/proc/self/maps").read_text():
    time.sleep(0.001)
sys.exit(7)
"""


def test_an_exit_waits_for_a_daemon_thread_s_compile(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(tmp_path))
    patience_ends = time.monotonic() + 3
    assert subprocess.run([sys.executable, "-c", COMPILING]).returncode == 7
    assert any(tmp_path.glob("kernels-*/*/nvrtc-*")) or time.monotonic() > patience_ends
