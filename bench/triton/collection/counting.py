"""Joins the times to the estimate's counts. After a change to the estimate, only this is redone."""

import csv
import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import triton
from corpus import Case, configs_of, rehearse

from collection.folder import Folder, Measured
from tilewise import _core
from tilewise.triton._choosing import Call, Policy


class TimedCall(NamedTuple):
    case: Case
    problem: str
    call: Call
    configs: dict[str, triton.Config]
    # Of those that ran, which are at least two.
    times: dict[str, Measured]

    def kernel(self) -> str:
        function = self.call.tuner.base_fn
        return f"{function.__module__}.{function.__name__}"


def timed_calls(cases: Iterable[Case], folder: Folder) -> Iterator[TimedCall]:
    for case, sizes in ((one, sizes) for one in cases for sizes in one.sizes):
        if not (timed := folder.calls(case, sizes)):
            continue
        calls, _ = rehearse(case, sizes)
        for number, (call, times) in enumerate(zip(calls, timed, strict=False), 1):
            configs = configs_of(call)
            if times and times.keys() <= configs.keys():
                yield TimedCall(case, f"{case.problem(sizes)} call {number}", call, configs, times)


def _rows(timed: TimedCall) -> Iterator[str]:
    ranking = timed.call.rank([*timed.configs.values()], Policy(selector="analytical"))
    kernel, names = timed.kernel(), list(timed.configs)
    for place, row in ranking.table_rows(kernel, timed.case.twins(kernel), timed.problem).items():
        # Those that failed stay, without a time: the ranker meets them too.
        measured = timed.times.get(names[place])
        yield f"{row},{measured.microseconds if measured else ''}"


def write_table(cases: Iterable[Case], folder: Folder, path: Path) -> str:
    """Cases that launch one kernel on the same problem give it once. Returns a summary."""
    problems: dict[tuple[str, str], str] = {}
    lines = [f"{_core.triton_table_header()},time_us"]
    for timed in timed_calls(cases, folder):
        for line in _rows(timed):
            kernel, _, problem, _, digest, *_ = next(csv.reader([line]))
            if problems.setdefault((kernel, digest), problem) == problem:
                lines.append(line)
    path.write_bytes(gzip.compress("\n".join([*lines, ""]).encode(), mtime=0))
    count = sum(not line.endswith(",") for line in lines[1:])
    kernels = {kernel for kernel, _ in problems}
    return f"{path} has {count} timings of {len(kernels)} kernels on {len(problems)} problems"
