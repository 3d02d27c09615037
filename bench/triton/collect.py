"""Times every configuration of the corpus's kernels, and writes a table for `tilewise train`.

Each case runs in a process of its own. They compile side by side, and take turns on the GPU. A
finished size is a file in the folder, so the same command resumes. The table is its times.csv.gz.
"""

import argparse
import contextlib
import csv
import fcntl
import gzip
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import triton
from corpus import CASES, Case, intercepted

from tilewise import _core
from tilewise.triton._choosing import Call, Policy

# A process that ends so has met a fault on the GPU, and a new one goes on with the next size.
_FAULTED = 3


def file_for(folder: Path, case: Case, sizes: tuple[int, ...]) -> Path:
    return folder / f"{case.name}-{'x'.join(map(str, sizes))}.csv"


def sizes_left(folder: Path, case: Case) -> list[tuple[int, ...]]:
    return [sizes for sizes in case.sizes if not file_for(folder, case, sizes).exists()]


class Gpu:
    """Held by one process at a time, which is always unless it is compiling."""

    def __init__(self, lock: Path) -> None:
        self._lock = lock.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        torch.set_default_device("cuda")
        self._flush = torch.empty(1 << 25, dtype=torch.int32)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        torch.cuda.synchronize()
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def milliseconds(self, launch: Callable[[], Any], **_: Any) -> float:
        """As Triton's timer has it: the median of single launches, each after L2 is cleared."""
        [first] = self._spans(launch, 1)
        return statistics.median(self._spans(launch, 9 if first < 0.2 else 3 if first < 5 else 1))

    def _spans(self, launch: Callable[[], Any], count: int) -> list[float]:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        # The GPU waits while the host, whose cores are all compiling, gets ahead of it.
        torch.cuda._sleep(250_000 * (count + 1))
        for start, end in events:
            self._flush.zero_()
            start.record()
            launch()
            end.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) for start, end in events]


class Recorder:
    """Stands in for the autotuners during one size of a case."""

    def __init__(self, case: Case, problem: str, gpu: Gpu) -> None:
        self.rows: list[str] = []
        self._case, self._problem, self._gpu = case, problem, gpu
        self._calls = 0

    def __call__(self, call: Call) -> Any:
        configs = call.pruned()
        self._calls += 1
        with self._gpu.lent():
            places = [at for at, config in enumerate(configs) if _compiles(call, config)]
        times = {at: self._time(call, configs[at]) for at in places} if len(places) > 1 else {}
        times = {at: ms for at, ms in times.items() if math.isfinite(ms)}
        best = configs[min(times, key=times.__getitem__, default=(places or [0])[0])]
        if len(times) > 1:
            self._record(call, configs, times)
            call.tuner.pre_hook(call.named() | best.all_kwargs(), reset_only=True)
        if best.pre_hook is not None:
            best.pre_hook(call.named() | best.all_kwargs())
        return call.tuner.fn.run(*call.args, **call.kwargs, **best.all_kwargs())

    def _time(self, call: Call, config: triton.Config) -> float:
        tuner = call.tuner
        tuner.do_bench = self._gpu.milliseconds
        tuner.nargs = dict(zip(tuner.arg_names, call.args, strict=False))
        measured = tuner._bench(*call.args, config=config, **call.kwargs)
        tuner.nargs = None
        return measured if isinstance(measured, float) else math.inf

    def _record(self, call: Call, configs: list[triton.Config], times: dict[int, float]) -> None:
        kernel = call.tuner.base_fn.__name__
        with self._gpu.lent():
            ranking = call.rank(configs, Policy(selector="analytical"))
        problem = f"{self._problem} call {self._calls}"
        rows = ranking.table_rows(kernel, self._case.twins(kernel), problem)
        # Those that failed stay, without a time: the ranker meets them too.
        self.rows += [
            f"{row},{1e3 * times[at]:.3f}" if at in times else f"{row}," for at, row in rows.items()
        ]


def _compiles(call: Call, config: triton.Config) -> bool:
    try:
        kernel = call.compile(config)
        # The launcher is C, which is compiled on its first use.
        triton.runtime.driver.active.launcher_cls(kernel.src, kernel.metadata)
    except Exception:
        return False
    return True


def run_case(case: Case, folder: Path, gpu: Gpu) -> int:
    for sizes in sizes_left(folder, case):
        path = file_for(folder, case, sizes)
        recorder = Recorder(case, path.stem, gpu)
        failed = False
        try:
            with intercepted(recorder):
                case.run(*sizes)
        except Exception:
            path.with_suffix(".error").write_text(traceback.format_exc())
            failed = True
        partial = path.with_suffix(".partial")
        partial.write_text("".join(row + "\n" for row in recorder.rows))
        partial.replace(path)
        if failed:
            return _FAULTED
    return 0


def pack(folder: Path) -> str:
    """Writes the table. Cases that launch one kernel on the same problem give it once."""
    problems: dict[tuple[str, str], str] = {}
    count = 0
    with gzip.open(folder / "times.csv.gz", "wt") as table:
        print(f"{_core.triton_table_header()},time_us", file=table)
        for path in sorted(folder.glob("*.csv")):
            for line in path.read_text().splitlines():
                kernel, _, problem, _, digest, *_ = next(csv.reader([line]))
                if problems.setdefault((kernel, digest), problem) == problem:
                    print(line, file=table)
                    count += not line.endswith(",")
    kernels = {kernel for kernel, _ in problems}
    return f"{count} timings of {len(kernels)} kernels on {len(problems)} problems"


def collect(cases: list[Case], folder: Path, jobs: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(jobs) as pool:

        def work(case: Case) -> None:
            command = [sys.executable, __file__, str(folder), case.name, "--worker", lock.name]
            status = _FAULTED
            with contextlib.suppress(subprocess.TimeoutExpired):
                while status == _FAULTED and sizes_left(folder, case):
                    if (left := deadline - time.monotonic()) <= 0:
                        return
                    status = subprocess.run(command, timeout=left).returncode
                print(f"{case.name}: exit {status}", file=sys.stderr, flush=True)

        # The libraries' cases take longest.
        list(pool.map(work, sorted(cases, key=lambda case: case.package is None)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help="by default, all whose packages are installed")
    parser.add_argument("--jobs", type=int, default=max(1, len(os.sched_getaffinity(0)) - 1))
    parser.add_argument("--seconds", type=float, default=86400, help="stop after so long")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    known = {case.name: case for case in CASES}
    if unknown := [name for name in options.cases if name not in known]:
        parser.error(f"there is no case {unknown[0]}; expected any of {', '.join(known)}")
    cases = [known[name] for name in options.cases] or CASES
    if options.worker:
        return run_case(cases[0], options.folder, Gpu(options.worker))
    if not torch.cuda.is_available():
        parser.error("there is no GPU")
    for package in {case.package for case in cases if not case.is_available()}:
        print(f"{package} is not installed, so its cases are left out", file=sys.stderr)
    cases = [case for case in cases if case.is_available()]
    options.folder.mkdir(parents=True, exist_ok=True)
    collect(cases, options.folder, options.jobs, options.seconds)
    left = sum(len(sizes_left(options.folder, case)) for case in cases)
    errors = len(list(options.folder.glob("*.error")))
    print(f"{pack(options.folder)}; {left} sizes are left, and {errors} have .error files")
    return 0


if __name__ == "__main__":
    sys.exit(main())
