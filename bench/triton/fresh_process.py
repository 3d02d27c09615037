"""Runs a benchmark once for each tuner, in a new process with empty caches."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence


def compare_tuners(measure: Callable[[str], None], header: str, usual: Sequence[str]) -> None:
    """The tuners are the command line's arguments, if it has any."""
    if sys.argv[1:2] == ["--measure"]:
        return measure(sys.argv[2])
    print(header, flush=True)
    for tuner in sys.argv[1:] or usual:
        with tempfile.TemporaryDirectory() as folder:
            caches = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "HELION_CACHE_DIR")
            cold = dict.fromkeys(caches, folder) | {"TILEWISE_STORE": f"{folder}/results.db"}
            command = [sys.executable, sys.argv[0], "--measure", tuner]
            subprocess.run(command, env=os.environ | cold, check=True)
