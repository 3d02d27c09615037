"""Checks and times the generic GEMM, with no host time in the figures and operands cold in L2."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tilewise.triton._build import MOST_PART_BYTES, MOST_SHARED_TILES, Binary, Launch

METHOD = "graph of 1 to 12 launches between events, operands rotated through a pool"

TYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "tf32": torch.float32,
    "f32": torch.float32,
}

_POOL_BYTES = 1 << 31
_FLUSH_BYTES = 96 << 20


class Sizes(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1


def launches_for(microseconds: float) -> int:
    """How many launches in a row take about 100 µs."""
    return max(1, min(12, round(100 / microseconds)))


class _Pool:
    """Hands out addresses round a buffer so large that L2 has forgotten each by its next turn."""

    def __init__(self, buffer: torch.Tensor) -> None:
        self.buffer = buffer
        self._start: int = buffer.data_ptr()
        self._next = 0

    def take(self, elements: int) -> int:
        size: int = -(-elements * self.buffer.element_size() // 1024) * 1024
        if size > _POOL_BYTES:
            raise ValueError(f"a matrix of {size} bytes is too large to time; the limit is 2 GiB")
        if self._next + size > _POOL_BYTES:
            self._next = 0
        self._next += size
        return self._start + self._next - size


class Timer:
    """For packed matrices of one input type, on the current GPU."""

    def __init__(self, dtype: str) -> None:
        self.dtype = TYPES[dtype]
        major, minor = torch.cuda.get_device_capability()
        self._capability = 10 * major + minor
        self._stream = torch.cuda.Stream()
        self._inputs = _Pool(self._random(_POOL_BYTES // self.dtype.itemsize))
        self._outputs = _Pool(torch.empty(_POOL_BYTES, dtype=torch.uint8, device="cuda"))
        self._flush = torch.zeros(_FLUSH_BYTES // 4, device="cuda")
        self._parts = torch.empty(MOST_PART_BYTES // 4, device="cuda")
        self._arrivals = torch.zeros(MOST_SHARED_TILES, dtype=torch.int32, device="cuda")
        self._kernels: dict[Binary, Any] = {}
        self._events: list[torch.cuda.Event] = []
        torch.cuda.synchronize()

    def error(self, sizes: Sizes, launch: Launch) -> float:
        """The relative error of a product of random matrices. NaN if an element isn't written."""
        m, n, k, batch = sizes
        binary = launch.binary
        with torch.cuda.stream(self._stream):
            a = self._random(batch, m, k) if binary.a_is_row else self._random(batch, k, m).mT
            b = self._random(batch, k, n) if binary.b_is_row else self._random(batch, n, k).mT
            d = torch.full((batch, m, n), math.nan, dtype=TYPES[binary.out_dtype], device="cuda")
            self._launcher(sizes, launch)(a.data_ptr(), b.data_ptr(), d.data_ptr())
            expected = a.float() @ b.float()
            return float((d.float() - expected).norm() / expected.norm())

    def time(
        self, sizes: Sizes, runs: Sequence[tuple[Launch, int]], replays: int = 1
    ) -> list[list[float]]:
        """For each replay, the microseconds that a launch takes in each run of so many launches."""
        m, n, k, batch = sizes
        launchers = [self._launcher(sizes, launch) for launch, _ in runs]
        while len(self._events) < 2 * len(runs):
            self._events.append(torch.cuda.Event(enable_timing=True, external=True))
        spans = [self._events[2 * place : 2 * place + 2] for place in range(len(runs))]

        def enqueue() -> None:
            for (launch, count), launcher, (start, end) in zip(runs, launchers, spans, strict=True):
                result_bytes = batch * m * n * TYPES[launch.binary.out_dtype].itemsize
                # A short kernel runs once untimed, which loads its code.
                for turn in range(-1 if count > 1 else 0, count):
                    if turn == 0:
                        start.record(self._stream)
                    a, b = self._inputs.take(batch * m * k), self._inputs.take(batch * k * n)
                    launcher(a, b, self._outputs.take(result_bytes))
                end.record(self._stream)

        times = []
        with torch.cuda.stream(self._stream):
            replay = self._record(enqueue)
            # A graph's first replay adds about 0.3 µs to each launch, which tells on short ones.
            skipped = int(any(count > 1 for _, count in runs))
            for _ in range(skipped + replays):
                self._flush.sum()
                # The GPU waits while the host submits the graph.
                torch.cuda._sleep(200_000 + 3_000 * sum(count + 3 for _, count in runs))
                replay()
                self._stream.synchronize()
                totals = [1e3 * start.elapsed_time(end) for start, end in spans]
                times.append([us / count for us, (_, count) in zip(totals, runs, strict=True)])
        return times[skipped:]

    def _record(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        # torch.cuda.graph() would also collect garbage and empty the allocator's cache.
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            enqueue()
        finally:
            graph.capture_end()
        replay: Callable[[], None] = graph.replay
        return replay

    def _random(self, *shape: int) -> torch.Tensor:
        drawn = torch.float16 if self.dtype.itemsize == 1 else self.dtype
        return torch.randn(shape, dtype=drawn, device="cuda").to(self.dtype)

    def _launcher(self, sizes: Sizes, launch: Launch) -> Callable[[int, int, int], None]:
        """Takes the addresses of A, B and D."""
        m, n, k, _ = sizes
        binary = launch.binary
        if binary not in self._kernels:
            self._kernels[binary] = binary.compile(self._capability)
        run = self._kernels[binary][launch.programs, 1, 1]
        stream = self._stream.cuda_stream
        rest = (
            *(self._parts.data_ptr(), self._arrivals.data_ptr(), m, n, k),
            *(k if binary.a_is_row else m, n if binary.b_is_row else k, m * k, k * n),
            *launch.schedule(),
            *binary.constants().values(),
        )
        return lambda a, b, d: run(a, b, d, *rest, stream=stream)
