"""The counters by which the programs that share a tile learn which of them finished last."""

import threading

import torch

from tilewise.triton._build import MOST_SHARED_TILES

_RESERVE = 1 << 20


class Arrivals:
    """Zeroed counters on one GPU. A launch leaves its counters zero, so none is cleared twice."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._by_stream: dict[int, torch.Tensor] = {}
        self._for_graphs: torch.Tensor | None = None

    def take(self, count: int) -> torch.Tensor:
        """Counters that no launch which may run at the same time has."""
        if self._device.type != "cuda":
            return self._zeros(count)
        if torch.cuda.is_current_stream_capturing():
            return self._take_for_graph(count)
        stream = torch.cuda.current_stream().cuda_stream
        if stream not in self._by_stream:
            with self._lock:
                if self._for_graphs is None:
                    self._for_graphs = self._zeros(_RESERVE)
                    # A graph may be replayed on any stream.
                    torch.cuda.current_stream().synchronize()
                self._by_stream.setdefault(stream, self._zeros(MOST_SHARED_TILES))
        return self._by_stream[stream]

    def _take_for_graph(self, count: int) -> torch.Tensor:
        """Graphs may be replayed side by side, so each launch in one keeps its counters."""
        count += -count % 4  # Triton compiles again for an address that is no multiple of 16.
        with self._lock:
            reserve = self._for_graphs
            if reserve is None or len(reserve) < count:
                return self._zeros(count)  # The graph then clears them itself.
            self._for_graphs = reserve[count:]
            return reserve[:count]

    def _zeros(self, count: int) -> torch.Tensor:
        return torch.zeros(count, dtype=torch.int32, device=self._device)
