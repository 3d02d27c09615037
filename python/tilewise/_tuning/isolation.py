"""Measures a function in a process of its own, which a timeout or a crash can end."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import threading
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from tilewise import _core
from tilewise._tuning.functions import (
    GpuMeasure,
    Measured,
    SelfTimedMeasure,
    SpoiltContextError,
    failure,
)

Measure = SelfTimedMeasure | GpuMeasure

_SECONDS_BETWEEN_CHECKS = 0.02
# A child that is forked while another is being started would hold that one's pipe open.
_starting = threading.Lock()


class Worker:
    """Its process starts when it is first needed, and again after each crash or timeout."""

    def __init__(self, measure: Measure, timeout: float | None) -> None:
        self._measure = measure
        self._timeout = timeout
        self._process: Any = None
        self._device = ""

    def device(self) -> str:
        if self._process is None and isinstance(self._measure, GpuMeasure):
            self._start()
        return self._device

    def __call__(
        self, keywords: dict[str, Any], cutoff: float | None, is_cancelled: Callable[[], bool]
    ) -> Measured | None:
        if self._process is None:
            self._start()
        deadline = time.monotonic() + (self._timeout or float("inf"))
        try:
            self._pipe.send((keywords, cutoff))
            while not self._pipe.poll(_SECONDS_BETWEEN_CHECKS):
                if is_cancelled() or time.monotonic() > deadline:
                    self.close()
                    return None if is_cancelled() else failure("timeout", "")
            answer: Measured = self._receive()
        except (EOFError, ConnectionError):
            return failure("crash", f"its process {self._ending()}")
        except SpoiltContextError:
            self.close()
            return failure("runtime_error", "it faulted on the GPU")
        return answer

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        self._process = None

    def _receive(self) -> Any:
        answer = self._pipe.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _ending(self) -> str:
        self._process.join(1)
        code = self._process.exitcode or 0
        self.close()
        return (
            f"was killed by {signal.Signals(-code).name}"
            if code < 0
            else f"exited with status {code}"
        )

    def _start(self) -> None:
        # A fork takes any function along, but can't use a GPU that its parent has opened.
        context: Any = multiprocessing.get_context("fork" if _core.is_cuda_unused() else "spawn")
        with _starting, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside other threads
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(self._measure, theirs))
            try:
                process.start()
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise _core.InputError(
                    "with timeout= or workers=, a program that has used the GPU sends the function "
                    f"to another process, so define it at the top of a module: {error}"
                ) from None
            theirs.close()
        self._process = process
        try:
            self._device = self._receive()
        except (EOFError, ConnectionError):
            raise _core.Error(f"a worker {self._ending()} as it started") from None


def _serve(measure: Measure, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        pipe.send(measure.device())
        while True:
            pipe.send(measure(*pipe.recv()))
    except EOFError:
        return
    except Exception as error:
        pipe.send(error)


def _end_with_parent() -> None:
    wait([multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
    os._exit(1)
