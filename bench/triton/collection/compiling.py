"""Fills Triton's cache with every kernel that the cases launch, on all the cores."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

import triton
from corpus import Case, configs_of, rehearse
from triton.runtime.cache import triton_key

from collection.binaries import Binary
from collection.folder import Folder

# ptxas can take minutes over a kernel that spills thousands of registers.
_MOST_SECONDS = 30

# The workers inherit these, since a kernel can't be pickled.
_binaries: dict[str, Binary] = {}


def _keys_of(case: Case) -> list[str]:
    target = triton.runtime.driver.active.get_current_target()
    keys = []
    for sizes in case.sizes:
        calls, others = rehearse(case, sizes)
        binaries = [Binary.of(launch, target) for launch in others]
        binaries += [
            Binary.of(call.launch(config), target)
            for call in calls
            for config in configs_of(call).values()
        ]
        for binary in binaries:
            keys.append(binary.key())
            _binaries.setdefault(keys[-1], binary)
    return list(dict.fromkeys(keys))


def _give_up(*_: object) -> NoReturn:
    raise TimeoutError


def _with_new_signatures() -> set[str]:
    """The first binary of each signature. They share a launcher, which is C and slow to compile."""
    firsts: dict[str, str] = {}
    for key, binary in _binaries.items():
        firsts.setdefault(str([*binary.source.signature.values()]), key)
    return set(firsts.values())


def _error_of(key: str, builds_launcher: bool) -> str | None:
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_MOST_SECONDS)
    try:
        kernel = _binaries[key].compile()
        if builds_launcher:
            triton.runtime.driver.active.launcher_cls(kernel.src, kernel.metadata)
    except Exception as error:
        return type(error).__name__
    finally:
        signal.alarm(0)
    return None


def compile_cases(cases: Sequence[Case], folder: Folder, jobs: int) -> None:
    keys = {}
    for case in cases:
        if folder.sizes_left(case) and not folder.is_compiled(case):
            try:
                keys[case.name] = _keys_of(case)
            except Exception as error:
                print(f"{case.name} is left out: {error!r}", file=sys.stderr, flush=True)
    triton_key()  # It reads all of Triton, which each worker would otherwise do.
    start, firsts = time.monotonic(), _with_new_signatures()
    # Whoever times must stay ahead of the GPU, so these are nice.
    with multiprocessing.get_context("fork").Pool(jobs, os.nice, [19]) as pool:
        results = {key: pool.apply_async(_error_of, [key, key in firsts]) for key in _binaries}
        for case in (case for case in cases if case.name in keys):
            failed = {}
            for key in keys[case.name]:
                # A worker that the compiler crashes never answers.
                results[key].wait(2 * _MOST_SECONDS)
                if kind := results[key].get() if results[key].ready() else "Crash":
                    failed[key] = kind
            folder.mark(case, failed)
            print(
                f"{time.monotonic() - start:.0f} s: {case.name} has {len(keys[case.name])} "
                f"binaries, of which {len(failed)} failed",
                file=sys.stderr,
                flush=True,
            )
