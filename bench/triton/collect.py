"""Times every configuration of the corpus's kernels, and writes a table for `tilewise train`.

It has three steps. `compile` uses all the cores, and launches nothing. `time` needs the GPU to
itself, and takes whichever cases are compiled. `count` writes the folder's times.csv.gz. Stop it at
any time: the same command resumes.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from collection.compiling import compile_cases
from collection.counting import write_table
from collection.folder import Folder
from collection.timing import time_cases
from corpus import CASES, Case

_STEPS = ("compile", "time", "count")
# One times while the others read Triton's cache.
_MOST_TIMERS = 4


def supervise(cases: list[Case], folder: Folder) -> None:
    """After a fault on the GPU, a new process goes on with the next size."""
    command = [sys.executable, __file__, str(folder.path), *(case.name for case in cases)]
    before = None
    while (left := sum(len(folder.sizes_left(case)) for case in cases)) not in (0, before):
        before = left
        subprocess.run([*command, "--worker"], check=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help="by default, all whose packages are installed")
    parser.add_argument("--step", choices=_STEPS, help="do only this one")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--device", help="count for this GPU, and not the current one")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    known = {case.name: case for case in CASES}
    if unknown := [name for name in options.cases if name not in known]:
        parser.error(f"there is no case {unknown[0]}; expected any of {', '.join(known)}")
    cases = [known[name] for name in options.cases] or sorted(
        CASES, key=lambda case: bool(case.package)
    )
    steps = [options.step] if options.step else _STEPS
    if steps != ["count"] and not torch.cuda.is_available():
        parser.error("there is no GPU")
    for package in {case.package for case in cases if not case.is_available()}:
        print(f"{package} is not installed, so its cases are left out", file=sys.stderr)
    cases = [case for case in cases if case.is_available()]
    folder = Folder(options.folder)
    if options.worker:
        return time_cases(cases, folder)
    if "compile" in steps:
        compile_cases(cases, folder, options.jobs)
    if "time" in steps:
        count = min(options.jobs, _MOST_TIMERS)
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(lambda first: supervise(cases[first::count], folder), range(count)))
    if "count" in steps:
        print(write_table(cases, folder, options.device))
    print(f"{sum(len(folder.sizes_left(case)) for case in cases)} sizes are left")


if __name__ == "__main__":
    main()
