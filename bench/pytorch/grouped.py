"""Checks and times the grouped BF16 GEMM and its two gradients beside `torch._grouped_mm`.

    python bench/pytorch/grouped.py [ALIGNMENT]

Both get unpadded groups by their offsets. With an alignment, Tilewise gets contiguous groups that
are padded to it.
"""

import itertools
import sys
from typing import Any

import torch
from graph_timer import GraphTimer
from rivals import checked_difference, summary_of
from torch import Tensor

import tilewise

# The experts on one GPU, the experts that a token goes to, and the (n, k) of both projections.
MODELS = {
    "mixtral-8x7b": (8, 2, [(28672, 4096), (4096, 14336)]),
    "qwen3-30b-a3b": (128, 8, [(1536, 2048), (2048, 768)]),
    "qwen3-235b-a22b": (128, 8, [(3072, 4096), (4096, 1536)]),
    "deepseek-v3-ep8": (32, 8, [(4096, 7168), (7168, 2048)]),
}
TOKENS = (256, 4096)
PASSES = ("forward", "backward", "both")
# No case is shorter, so each graph has one launch.
LEAST_US = 100


def route(rows: int, experts: int, skewed: bool) -> Tensor:
    """Each row's expert, sorted. Skewed experts are popular by Zipf's law."""
    weights = 1 / (1 + torch.randperm(experts)) if skewed else torch.ones(experts)
    return torch.multinomial(weights, rows, replacement=True).sort().values.cuda()


def laid_out(owners: Tensor, counts: Tensor, alignment: int) -> tuple[Tensor, int, dict[str, Any]]:
    """Where each row goes, among how many, and how `grouped_matmul` is told."""
    places = torch.arange(len(owners), device="cuda")
    if not alignment:
        return places, len(owners), {"offsets": counts.cumsum(0).int()}
    padding = -counts % alignment
    places += (padding.cumsum(0) - padding)[owners]
    group_rows = torch.full((int((counts + padding).sum()),), -1, dtype=torch.int32, device="cuda")
    group_rows[places] = owners.int()
    return places, len(group_rows), {"group_rows": group_rows, "alignment": alignment}


def compare(timer: GraphTimer, weights: Tensor, owners: Tensor, alignment: int) -> list[float]:
    """Our forward pass's microseconds and PyTorch's, and then the backward pass's."""
    experts, n, k = weights.shape
    counts = owners.bincount(minlength=experts)
    places, m, groups = laid_out(owners, counts, alignment)
    ends = counts.cumsum(0).int()
    our_rows, our_grad = (weights.new_empty(m, size).normal_() for size in (k, n))
    rows, grad = our_rows[places].requires_grad_(), our_grad[places]
    our_rows.requires_grad_()

    def ours(_: int) -> Tensor:
        return tilewise.grouped_matmul(our_rows, weights.mT, **groups)

    def theirs(_: int) -> Tensor:
        return torch._grouped_mm(rows, weights.mT, offs=ends)

    results = ours(0), theirs(0)

    def our_backward(_: int) -> Any:
        return torch.autograd.grad(results[0], (our_rows, weights), our_grad, retain_graph=True)

    def their_backward(_: int) -> Any:
        return torch.autograd.grad(results[1], (rows, weights), grad, retain_graph=True)

    (our_rows_grad, our_weights_grad), (rows_grad, weights_grad) = (
        backward(0) for backward in (our_backward, their_backward)
    )
    touched = counts > 0
    checked_difference(results[0][places], results[1])
    checked_difference(our_rows_grad[places], rows_grad)
    checked_difference(our_weights_grad[touched], weights_grad[touched])
    return timer.microseconds([ours, theirs, our_backward, their_backward], LEAST_US)


def main(alignment: str = "0") -> None:
    tilewise.configure(use_tuned=False)
    torch.manual_seed(1)
    timer = GraphTimer()
    torch.cuda.set_stream(timer.stream)  # A backward pass runs on its forward pass's stream.
    print("model,n,k,tokens,routing", *(f"{x}_us,pytorch_us,speedup" for x in PASSES), sep=",")
    speedups = []
    for model, (experts, chosen, projections) in MODELS.items():
        for n, k in projections:
            weights = torch.randn(experts, n, k, dtype=torch.bfloat16, device="cuda")
            weights.requires_grad_()
            for tokens, routing in itertools.product(TOKENS, ("even", "skewed")):
                owners = route(tokens * chosen, experts, routing == "skewed")
                times = compare(timer, weights, owners, int(alignment))
                pairs = times[:2], times[2:], (sum(times[::2]), sum(times[1::2]))
                speedups.append([theirs / ours for ours, theirs in pairs])
                cells = (f"{ours:.1f},{theirs:.1f},{theirs / ours:.3f}" for ours, theirs in pairs)
                print(model, n, k, tokens, routing, *cells, sep=",", flush=True)
    for name, each in zip(PASSES, zip(*speedups, strict=True), strict=True):
        print(summary_of(name, each), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
