"""Times every configuration of the corpus's kernels, and writes tables for `tilewise train`.

It has three steps. `compile` uses all the cores, and launches nothing. Meanwhile `time` takes
whichever cases are compiled. `count` writes the folder's tables for training and for validation,
and needs no GPU. Stop it at any time: the same command resumes.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from collection.absent_gpu import pretend_h100
from collection.compiling import compile_cases
from collection.counting import write_table
from collection.folder import Folder
from collection.timing import time_cases
from corpus import CASES, Case

_STEPS = ("compile", "time", "count")
# One times while the others read Triton's cache.
_MOST_TIMERS = 2


def worker(step: str, cases: Sequence[Case], folder: Folder, jobs: int = 1) -> list[str]:
    options = ["--worker", step, "--jobs", str(jobs), "--lock", str(folder.gpu_lock)]
    return [sys.executable, __file__, str(folder.path), *(case.name for case in cases), *options]


def supervise(cases: list[Case], folder: Folder, compiling: Future[Any]) -> None:
    """After a fault on the GPU, a new process goes on without the case that caused it."""
    while cases:
        command = worker("time", cases, folder)
        timer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        while not compiling.done() and timer.poll() is None:
            time.sleep(0.2)
        # The end of its input tells it that no more cases will be compiled.
        begun = [line for line in timer.communicate()[0].split() if line in command]
        if timer.returncode == 0 or not begun:
            return
        cases = [case for case in cases if case.name != begun[-1]]


def compile_and_time(cases: list[Case], folder: Folder, steps: Sequence[str], jobs: int) -> None:
    with ThreadPoolExecutor(1 + _MOST_TIMERS) as pool:
        command = worker("compile", cases, folder, jobs)
        compiling = pool.submit(lambda: "compile" in steps and subprocess.run(command, check=True))
        count = min(jobs, _MOST_TIMERS) if "time" in steps else 0
        list(
            pool.map(lambda first: supervise(cases[first::count], folder, compiling), range(count))
        )
        compiling.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help="by default, all whose packages are installed")
    parser.add_argument("--step", choices=_STEPS, action="append", help="do only these")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--lock", type=Path, help="a file that others flock to use the GPU")
    parser.add_argument("--worker", choices=_STEPS, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    known = {case.name: case for case in CASES}
    if unknown := [name for name in options.cases if name not in known]:
        parser.error(f"there is no case {unknown[0]}; expected any of {', '.join(known)}")
    # The largest library comes last, in case the collection is cut short.
    usual = sorted(CASES, key=lambda case: (case.package == "fla", bool(case.package)))
    cases = [known[name] for name in options.cases] or usual
    steps = options.step or _STEPS
    if not torch.cuda.is_available():
        if steps != ["count"]:
            parser.error("there is no GPU")
        pretend_h100()
    for package in {case.package for case in cases if not case.is_available()}:
        print(f"{package} is not installed, so its cases are left out", file=sys.stderr)
    cases = [case for case in cases if case.is_available()]
    folder = Folder(options.folder, options.lock)
    if options.worker == "time":
        return time_cases(cases, folder)
    if options.worker == "compile":
        return compile_cases(cases, folder, options.jobs)
    compile_and_time(cases, folder, steps, options.jobs)
    if "count" in steps:
        for name, is_held_out in (("train", False), ("validation", True)):
            if part := [case for case in cases if case.is_for_validation() == is_held_out]:
                print(write_table(part, folder, folder.path / f"{name}_times.csv.gz"))
    print(f"{sum(len(folder.sizes_left(case)) for case in cases)} sizes are left")


if __name__ == "__main__":
    main()
