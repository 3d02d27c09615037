"""Measures Python functions: those that time themselves, and those that launch GPU work."""

from __future__ import annotations

import math
import statistics
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, SupportsFloat

from tilewise import _core
from tilewise._tuning import arrays
from tilewise._tuning.verdicts import verdict

Figures = SupportsFloat | Mapping[str, SupportsFloat]
Cache = Literal["hot", "cold"]


@dataclass(frozen=True, eq=False)
class Timed:
    """A function for `tune` that launches GPU work, which Tilewise times.

    Attributes:
        function: Takes the parameters as keywords. It is called many times for each configuration.
        expected: What it must return: an array, or a tuple with None for what is not checked.
        atol, rtol: How near that must be; by default, according to its type.
        verify: Judges the result instead. It is given `expected`, the result, and any parameter or
            tolerance that it names.
        stream: Where it launches; by default, PyTorch's or CuPy's current stream.
    """

    function: Callable[..., object]
    _: KW_ONLY
    expected: Any = None
    atol: float | None = None
    rtol: float | None = None
    verify: Callable[..., object] | None = None
    stream: Any = None


class Measured(NamedTuple):
    status: str
    metrics: dict[str, float]
    samples: list[float]
    message: str = ""


def failure(status: str, message: str) -> Measured:
    return Measured(status, {}, [], message)


def time_gpu(
    call: Callable[[], object],
    *,
    cache: Cache = "hot",
    repeats: int | None = None,
    stream: Any = None,
) -> float:
    """The median milliseconds that the GPU spends on the work of one `call()`.

    The host's time to launch it is left out. With `cache="cold"`, L2 is emptied before each call.
    """
    check_timing(cache, repeats)
    call()
    return statistics.median(_sample(_core.CallTimer(), call, stream, cache, repeats, None))


def check_timing(cache: object, repeats: object) -> None:
    if cache not in (None, "hot", "cold"):
        raise _core.InputError(f"cache is {cache!r}; expected 'hot' or 'cold'")
    if repeats is not None and not (isinstance(repeats, int) and 1 <= repeats <= 100_000):
        raise _core.InputError(f"repeats is {repeats!r}; expected a count from 1 to 100000")


def plain_figures(figures: Any, objective: str) -> dict[str, float]:
    """A lone figure is the first objective's."""
    if isinstance(figures, Mapping):
        return {str(name): float(value) for name, value in figures.items()}
    if not isinstance(figures, SupportsFloat) or math.prod(getattr(figures, "shape", ())) != 1:
        raise TypeError(
            f"a measurement is {figures!r:.60}; expected a time in milliseconds or another "
            "number, or a dict of metrics. To have GPU work timed, tune tilewise.Timed(function)"
        )
    return {objective: float(figures)}


@dataclass
class SelfTimedMeasure:
    function: Callable[..., Figures]
    objective: str
    repeats: int | None

    def device(self) -> str:
        return ""

    def method(self) -> str:
        return "function" if self.repeats is None else f"function, median of {self.repeats}"

    def __call__(self, keywords: dict[str, Any], cutoff: float | None) -> Measured:
        series: dict[str, list[float]] = {}
        for _ in range(self.repeats or 1):
            try:
                figures = self.function(**keywords)
            except Exception as error:
                return failure("runtime_error", f"{type(error).__name__}: {error}")
            for name, value in plain_figures(figures, self.objective).items():
                series.setdefault(name, []).append(value)
        metrics = {
            name: statistics.median(values) if all(map(math.isfinite, values)) else math.nan
            for name, values in series.items()
        }
        has_samples = self.repeats is not None and math.isfinite(metrics.get("time", math.nan))
        return Measured("ok", metrics, series["time"] if has_samples else [])


class SpoiltContextError(_core.Error):
    """A fault on the GPU has left this process unable to use it."""


@dataclass
class GpuMeasure:
    subject: Timed
    cache: Cache | None
    repeats: int | None
    # By the GPU's name. All sizes share one, since it holds a buffer twice the size of L2.
    timers: dict[str, _core.CallTimer]

    def device(self) -> str:
        return _core.current_gpu()

    def method(self) -> str:
        repeats = self.repeats or "enough"
        return f"calls on a held stream, {self.cache or 'hot'} cache, median of {repeats}"

    def __call__(self, keywords: dict[str, Any], cutoff: float | None) -> Measured:
        def call() -> object:
            try:
                return self.subject.function(**keywords)
            except Exception as error:
                raise _CallError(f"{type(error).__name__}: {error}") from error

        try:
            if fault := self._check(call, keywords):
                return failure("wrong_answer", fault)
            if self.device() not in self.timers:
                self.timers[self.device()] = _core.CallTimer()
            timer = self.timers[self.device()]
            samples = _sample(timer, call, self.subject.stream, self.cache, self.repeats, cutoff)
        except (_CallError, _core.Error) as error:
            _require_working_gpu(keywords)
            return failure("runtime_error", str(error))
        return Measured("ok", {"time": statistics.median(samples)}, samples)

    def _check(self, call: Callable[[], object], keywords: dict[str, Any]) -> str | None:
        def judge(result: object) -> str | None:
            _core.wait_for_gpu()
            is_checked = self.subject.expected is not None or self.subject.verify is not None
            return verdict(self.subject, result, keywords) if is_checked else None

        result = call()
        if fault := judge(result):
            return fault
        # A reused buffer holds an earlier configuration's right answer, which may hide a wrong one.
        spoilt = [arrays.Spoilt(output) for output in self._checked_outputs(result)]
        del result  # So that an allocator hands the same memory out again.
        try:
            fault = judge(call()) if spoilt else None
        finally:
            for output in spoilt:
                output.restore()
        return fault and f"it doesn't overwrite all of its output, or reads it: {fault}"

    def _checked_outputs(self, result: Any) -> list[Any]:
        expected, verify = self.subject.expected, self.subject.verify
        outputs = list(result) if isinstance(result, list | tuple) else [result]
        if verify is None:
            wanted = expected if isinstance(expected, list | tuple) else [expected]
            outputs = [each for each, one in zip(outputs, wanted, strict=False) if one is not None]
        return list(filter(arrays.is_array, outputs))


class _CallError(Exception):
    """The user's function raised."""


def _require_working_gpu(keywords: dict[str, Any]) -> None:
    try:
        _core.wait_for_gpu()
    except _core.Error as error:
        raise SpoiltContextError(
            f"{keywords} faulted on the GPU, which this process can now no longer use ({error}); "
            "rule it out with a constraint, or give timeout= to measure in another process"
        ) from None


def _stream_address(stream: Any) -> int:
    if stream is not None:
        return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    address = (
        torch.cuda.current_stream().cuda_stream if torch and torch.cuda.is_initialized() else 0
    )
    return int(address or (cupy.cuda.get_current_stream().ptr if cupy else 0))


def _sample(
    timer: _core.CallTimer,
    call: Callable[[], object],
    stream: Any,
    cache: Cache | None,
    repeats: int | None,
    cutoff: float | None,
) -> list[float]:
    samples, includes_host = timer.time(
        call, _stream_address(stream), cache == "cold", repeats, cutoff
    )
    if includes_host:
        warnings.warn(
            "the function waits for the GPU, so its time on the host is measured too",
            RuntimeWarning,
            stacklevel=3,
        )
    return samples
