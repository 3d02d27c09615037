"""Checks and times the contiguous grouped BF16 GEMM beside PyTorch's, which gets the rows unpadded.

    python bench/pytorch/grouped.py [ALIGNMENT]

Both run from CUDA graphs, in turn, after L2 has been emptied.
"""

import itertools
import statistics
import sys
from collections.abc import Callable

import torch

import tilewise

# The experts on one GPU, the experts that a token goes to, and the (n, k) of both projections.
MODELS = {
    "mixtral-8x7b": (8, 2, [(28672, 4096), (4096, 14336)]),
    "qwen3-30b-a3b": (128, 8, [(1536, 2048), (2048, 768)]),
    "qwen3-235b-a22b": (128, 8, [(3072, 4096), (4096, 1536)]),
    "deepseek-v3-ep8": (32, 8, [(4096, 7168), (7168, 2048)]),
}
TOKENS = (256, 4096)
ROUNDS = 7


def route(rows: int, experts: int, skewed: bool) -> torch.Tensor:
    """Each row's expert, sorted. Skewed experts are popular by Zipf's law."""
    weights = 1 / (1 + torch.randperm(experts)) if skewed else torch.ones(experts)
    return torch.multinomial(weights, rows, replacement=True).sort().values.cuda()


def race(runs: list[Callable[[], object]]) -> list[float]:
    """Each run's median time in microseconds."""
    flush = torch.zeros(1 << 25, device="cuda")
    timers = []
    for run in runs:
        start, stop = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            flush.sum()
            start.record()
            run()
            stop.record()
        timers.append((graph, start, stop))
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(ROUNDS):
        for (graph, start, stop), series in zip(timers, times, strict=True):
            graph.replay()
            torch.cuda.synchronize()
            series.append(1e3 * start.elapsed_time(stop))
    return [statistics.median(series) for series in times]


def compare(weights: torch.Tensor, owners: torch.Tensor, alignment: int) -> list[float]:
    experts, _, k = weights.shape
    counts = owners.bincount(minlength=experts)
    padding = -counts % alignment
    places = torch.arange(len(owners), device="cuda") + (padding.cumsum(0) - padding)[owners]
    m = int((counts + padding).sum())
    rows = weights.new_empty(len(owners), k).normal_()
    padded = weights.new_empty(m, k).normal_()
    padded[places] = rows
    group_rows = torch.full((m,), -1, dtype=torch.int32, device="cuda")
    group_rows[places] = owners.int()
    ends = counts.cumsum(0).int()

    def ours() -> torch.Tensor:
        return tilewise.grouped_matmul(padded, weights.mT, group_rows, alignment=alignment)

    def theirs() -> torch.Tensor:
        return torch._grouped_mm(rows, weights.transpose(1, 2), offs=ends)

    torch.testing.assert_close(ours()[places], theirs(), rtol=0.02, atol=0.05)
    return race([ours, theirs])


def main(alignment: str = "128") -> None:
    tilewise.configure(use_tuned=False)
    torch.manual_seed(1)
    print("model,n,k,tokens,routing,us,pytorch_us,speedup")
    speedups = []
    for model, (experts, chosen, projections) in MODELS.items():
        for n, k in projections:
            weights = torch.randn(experts, n, k, dtype=torch.bfloat16, device="cuda")
            for tokens, routing in itertools.product(TOKENS, ("even", "skewed")):
                owners = route(tokens * chosen, experts, routing == "skewed")
                ours, theirs = compare(weights, owners, int(alignment))
                speedups.append(theirs / ours)
                times = f"{ours:.1f},{theirs:.1f},{theirs / ours:.3f}"
                print(f"{model},{n},{k},{tokens},{routing},{times}", flush=True)
    mean = statistics.geometric_mean(speedups)
    print(f"{torch.cuda.get_device_name()}: geometric mean {mean:.3f}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
