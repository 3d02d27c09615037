"""Compiles, checks and times Triton kernels for `tilewise collect`, which talks on descriptor 3."""

import json
import socket
import statistics
from collections.abc import Mapping
from typing import Any

import torch
import triton

from tilewise import Error, InputError
from tilewise.triton import _timer
from tilewise.triton._family import Candidate, binary_of, launch_of, packed
from tilewise.triton._kernel import gemm

_KIND = ("batch", "dtype", "out_dtype", "a_layout", "b_layout")
# FP8 sums stay in the tensor cores, which keep about 14 bits.
_TOLERANCE = 0.01


def _read(configuration: Mapping[str, Any]) -> tuple[dict[str, Any], Candidate]:
    sizes = (configuration[size] for size in "mnk")
    problem = packed(*sizes, **{name: configuration[name] for name in _KIND})
    return problem, Candidate(*(int(configuration[name]) for name in Candidate._fields[:-1]))


class _Worker:
    """A method for each verb."""

    def __init__(self) -> None:
        self._compute_capability = 0
        self._timer: _timer.Timer | None = None

    def open(self, request: Mapping[str, Any]) -> dict[str, Any]:
        options = json.loads(request["options"])
        self._compute_capability = options.get("compute_capability", 0)
        card = {}
        if options["gpu"] is not None:
            if not torch.cuda.is_available():
                raise Error("this needs an NVIDIA GPU, but PyTorch finds none")
            torch.cuda.set_device(options["gpu"])
            card = {"device": torch.cuda.get_device_name(), "gpus": torch.cuda.device_count()}
        return {
            **card,
            "versions": f"Triton {triton.__version__}",
            "method": _timer.METHOD,
            "source": gemm.cache_key,
        }

    def build(self, request: Mapping[str, Any]) -> dict[str, Any]:
        try:
            binary_of(*_read(request["configuration"])).compile(self._compute_capability)
        except triton.TritonError as error:
            return {"status": "compile_error", "message": str(error)[:2000]}
        return {"status": "ok"}

    def start(self, request: Mapping[str, Any]) -> dict[str, Any]:
        self._timer = _timer.Timer("bf16")
        return {}

    def run(self, request: Mapping[str, Any]) -> dict[str, Any]:
        problem, candidate = _read(request["configuration"])
        if self._timer is None or self._timer.dtype != _timer.TYPES[problem["dtype"]]:
            self._timer = None  # Frees its pools first.
            self._timer = _timer.Timer(problem["dtype"])
        sizes = _timer.Sizes(*(problem[size] for size in _timer.Sizes._fields))
        try:
            launch = launch_of(problem, candidate)
            error = self._timer.error(sizes, launch)
            if not error < _TOLERANCE:
                return {"status": "wrong_answer", "message": f"the relative error is {error:.3g}"}
            count = _timer.launches_for(self._timer.time(sizes, [(launch, 1)])[0][0])
            replays = self._timer.time(sizes, [(launch, count)], 3)
        except (InputError, ValueError, triton.OutOfResources) as fault:
            return {"status": "invalid", "message": str(fault)}
        except RuntimeError as fault:
            return {"status": "runtime_error", "message": str(fault)}
        microseconds = statistics.median(times[0] for times in replays)
        return {"status": "ok", "metrics": {"time": 1e-3 * microseconds}}


def main() -> None:
    worker = _Worker()
    verbs = {"open": worker.open, "build": worker.build, "start": worker.start, "run": worker.run}
    channel = socket.socket(fileno=3)
    with channel.makefile("r") as requests:
        for line in requests:
            request = json.loads(line)
            try:
                reply = {"reply": "done", **verbs[request["verb"]](request)}
            except Error as error:
                reply = {"reply": "failed", "message": str(error)}
            except Exception as error:
                reply = {"reply": "failed", "message": f"{type(error).__name__}: {error}"}
            channel.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    main()
