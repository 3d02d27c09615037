"""Times calls from CUDA graphs, with a cold L2 and a small ordinary kernel after each launch."""

import statistics
from collections.abc import Callable, Sequence

import torch

# It is given the launch's number, to choose operands that no earlier launch has left in L2.
Launch = Callable[[int], object]


class GraphTimer:
    def __init__(self, is_spaced: bool = True) -> None:
        """Launches that aren't spaced follow each other directly, as a decoder's GEMMs do."""
        self.is_spaced = is_spaced
        self.flush = torch.zeros(50_000_000, device="cuda", dtype=torch.bfloat16)
        self.spacer = torch.zeros(4096, device="cuda")
        self.stream = torch.cuda.Stream()
        self.memory = torch.cuda.graph_pool_handle()

    def capture(self, launch: Launch, count: int) -> Callable[[], float]:
        start, stop = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self.stream):
            launch(0)
            graph.capture_begin(self.memory)
            self.flush.sum()
            start.record()
            for number in range(count):
                launch(number)
                if self.is_spaced:
                    self.spacer.add_(1)
            stop.record()
            graph.capture_end()
        torch.cuda.synchronize()

        def replay() -> float:
            graph.replay()
            torch.cuda.synchronize()
            return float(start.elapsed_time(stop)) * 1e3 / count

        return replay

    def microseconds(self, launches: Sequence[Launch], least_us: float) -> list[float]:
        """The median of each. They take turns, with about 100 µs of launches in a graph."""
        return self.medians(launches, max(1, min(12, round(100 / least_us))))

    def medians(self, launches: Sequence[Launch], count: int) -> list[float]:
        """The same, with so many launches in a graph."""
        replays = [self.capture(launch, count) for launch in launches]
        rounds = [[replay() for replay in replays] for _ in range(8)][1:]
        # The memory pool lasts only as long as a graph uses it.
        self.latest = replays
        return [statistics.median(times) for times in zip(*rounds, strict=True)]
