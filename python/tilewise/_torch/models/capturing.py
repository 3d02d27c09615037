"""CUDA graphs of a few calls, each with inputs of its own to copy to."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_MOST_GRAPHS = 4

Function = Callable[[Sequence[Tensor]], Tensor]


class Graph(NamedTuple):
    graph: Any
    inputs: list[Tensor]
    output: Tensor
    # The stream that it was captured on. The memory of its pool belongs to that.
    side: Any

    def replay(self, inputs: Sequence[Tensor]) -> Tensor:
        for place, value in zip(self.inputs, inputs, strict=True):
            place.copy_(value)
        self.graph.replay()
        return self.output.clone()


def capture(function: Function, inputs: Sequence[Tensor], peer: Graph | None) -> Graph:
    """It shares its memory with `peer`. `torch.cuda.graph` would empty the allocator's cache."""
    own = [x.clone(memory_format=torch.contiguous_format) for x in inputs]
    side, pool = (peer.side, peer.graph.pool()) if peer else (torch.cuda.Stream(), None)
    graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    with torch.cuda.stream(side):
        # The random generator's state that this makes must serve later captures in any mode.
        with torch.inference_mode(False):
            graph.capture_begin(pool, "thread_local")
        gc.disable()  # To free another graph would break the capture.
        try:
            output = function(own)
        finally:
            if was_collecting:
                gc.enable()
            graph.capture_end()
    return Graph(graph, own, output, side)


class Graphs:
    """The latest few. Those of one stream run in turn, and so can share their memory."""

    def __init__(self) -> None:
        self._graphs: dict[tuple[Hashable, Hashable], Graph] = {}
        self._lock = threading.Lock()

    def replay(self, stream: Hashable, key: Hashable, inputs: Sequence[Tensor]) -> Tensor | None:
        with self._lock:
            graph = self._graphs.get((stream, key))
            return None if graph is None else graph.replay(inputs)

    def add(
        self, stream: Hashable, key: Hashable, function: Function, inputs: Sequence[Tensor]
    ) -> Tensor:
        """Captures it, and gives the result of its first replay."""
        with self._lock:
            peers = (graph for (other, _), graph in self._graphs.items() if other == stream)
            graph = self._graphs[stream, key] = capture(function, inputs, next(peers, None))
            if len(self._graphs) > _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            return graph.replay(inputs)
