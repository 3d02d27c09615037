"""Joins the times to the estimate's counts. After a change to the estimate, only this is redone."""

import csv
import gzip
from collections.abc import Iterator, Sequence

from corpus import Case, Sizes, configs_of, rehearse

from collection.folder import Folder
from tilewise import _core
from tilewise.triton._choosing import Policy


def _rows(case: Case, sizes: Sizes, folder: Folder) -> Iterator[str]:
    if not (timed := folder.calls(case, sizes)):
        return
    calls, _ = rehearse(case, sizes)
    for number, (call, times) in enumerate(zip(calls, timed, strict=False), 1):
        if not times:
            continue
        configs, function = configs_of(call), call.tuner.base_fn
        ranking = call.rank([*configs.values()], Policy(selector="analytical"))
        kernel = f"{function.__module__}.{function.__name__}"
        problem = f"{case.problem(sizes)} call {number}"
        for place, row in ranking.table_rows(kernel, case.twins(kernel), problem).items():
            # Those that failed stay, without a time: the ranker meets them too.
            measured = times.get([*configs][place])
            yield f"{row},{measured.microseconds if measured else ''}"


def write_table(cases: Sequence[Case], folder: Folder) -> str:
    """Cases that launch one kernel on the same problem give it once. Returns a summary."""
    problems: dict[tuple[str, str], str] = {}
    lines = [f"{_core.triton_table_header()},time_us"]
    for case in cases:
        for sizes in case.sizes:
            for line in _rows(case, sizes, folder):
                kernel, _, problem, _, digest, *_ = next(csv.reader([line]))
                if problems.setdefault((kernel, digest), problem) == problem:
                    lines.append(line)
    folder.table.write_bytes(gzip.compress("\n".join([*lines, ""]).encode(), mtime=0))
    count = sum(not line.endswith(",") for line in lines[1:])
    kernels = {kernel for kernel, _ in problems}
    return f"{count} timings of {len(kernels)} kernels on {len(problems)} problems"
