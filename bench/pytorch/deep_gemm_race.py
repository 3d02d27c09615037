"""Checks and times `tilewise.deep_gemm` beside DeepGEMM itself, on the same calls and operands.

    pip install sgl-deep-gemm==0.1.4.post1
    python bench/pytorch/deep_gemm_race.py [FIRST STEP]

DeepGEMM compiles for several seconds a case. To fill its cache sooner, first run STEP processes at
once, each with its own FIRST case.
"""

import itertools
import random
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import deep_gemm
import torch
from graph_timer import GraphTimer
from rivals import checked_difference, summary_of
from torch import Tensor

import tilewise
import tilewise.deep_gemm as ours

# The (n, k) of layers of DeepSeek-V3 and of dense models.
LAYERS = ((2112, 7168), (7168, 16384), (7168, 2048), (10240, 5120), (5120, 3456))
TOKENS = (1, 64, 200, 4096)
TRAINING_TOKENS = 4096
# The experts on one GPU, the tokens that each usually gets, and their (n, k).
EXPERTS = ((4, 8192, 4096, 7168), (16, 2048, 7168, 2048), (32, 512, 4096, 7168))
BLOCK = 128
L2_BYTES = 50 << 20


class Race(NamedTuple):
    d: Tensor
    # It takes either library, and the launch's number.
    call: Callable[[Any, int], object]
    least_us: float


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def by_rows(rows: int, k: int) -> tuple[Tensor, Tensor]:
    """With scales that DeepGEMM need not lay out anew."""
    values, scales = ours.per_token_cast_to_fp8(randn(rows, k))
    return values, ours.get_mn_major_tma_aligned_tensor(scales)


def least_us(m: int, n: int, k: int) -> float:
    """By an H100's bandwidth and FP8 rate."""
    return max(n * k / 3e6, m * n * k / 1e9)


def forward(m: int, n: int, k: int) -> Race:
    a, d = by_rows(m, k), randn(m, n)
    values, scales = ours.per_block_cast_to_fp8(randn(n, k))
    weights = [(values.clone(), scales.clone()) for _ in range(2 + 2 * L2_BYTES // (n * k))]

    def call(library: Any, number: int) -> None:
        library.fp8_gemm_nt(a, weights[number % len(weights)], d, compiled_dims="nk")

    return Race(d, call, least_us(m, n, k))


def weight_gradient(tokens: int, n: int, k: int) -> Race:
    a, b, d = by_rows(n, tokens), by_rows(k, tokens), randn(n, k).float()

    def call(library: Any, _: int) -> None:
        library.fp8_gemm_nt(a, b, d, c=d, recipe=(1, 1, BLOCK), compiled_dims="mn")

    return Race(d, call, least_us(tokens, n, k))


def gradient_of_experts(name: str, experts: int, tokens: int, n: int, k: int) -> Race:
    rng = random.Random(tokens)
    ks = [ours.align(round(tokens * rng.uniform(0.7, 1.3)), BLOCK) for _ in range(experts)]
    layout, d = torch.tensor(ks, dtype=torch.int32, device="cuda"), randn(experts, n, k).float()

    def operand(rows: int) -> Any:
        if "bf16" in name:
            return randn(sum(ks), rows)
        values, scales = by_rows(rows, sum(ks))
        return torch.cat([part.flatten() for part in values.split(ks, 1)]), scales

    a, b = operand(n), operand(k)

    def call(library: Any, _: int) -> None:
        getattr(library, f"k_grouped_{name}_contiguous")(a, b, d, ks, layout, d)

    return Race(d, call, least_us(sum(ks), n, k))


CASES: list[tuple[str, Callable[..., Race], tuple[Any, ...]]] = [
    *((f"fp8 m={m}", forward, (m, *layer)) for layer, m in itertools.product(LAYERS, TOKENS)),
    *(("fp8 weight gradient", weight_gradient, (TRAINING_TOKENS, *layer)) for layer in LAYERS),
    *(
        (f"k_grouped_{name}", gradient_of_experts, (name, *sizes))
        for name, sizes in itertools.product(("fp8_gemm_nt", "bf16_gemm_tn"), EXPERTS)
    ),
]


def compare(timer: GraphTimer, race: Race) -> tuple[float, float, float]:
    """How far the results differ, and then our microseconds and DeepGEMM's."""
    before = race.d.clone()
    race.call(ours, 0)
    our_result = race.d.clone()
    race.d.copy_(before)
    race.call(deep_gemm, 0)
    difference = checked_difference(our_result, race.d)
    launches = [partial(race.call, library) for library in (ours, deep_gemm)]
    our_us, their_us = timer.microseconds(launches, race.least_us)
    return difference, our_us, their_us


def main(first: str = "0", step: str = "1") -> None:
    tilewise.configure(use_tuned=False)
    deep_gemm.set_pdl(True)
    torch.manual_seed(1)
    timer, speedups = GraphTimer(), defaultdict(list)
    print("kind,sizes,difference,us,deep_gemm_us,speedup")
    for kind, make, arguments in CASES[int(first) :: int(step)]:
        difference, our_us, their_us = compare(timer, make(*arguments))
        speedups[kind].append(their_us / our_us)
        sizes = "x".join(str(size) for size in arguments if isinstance(size, int))
        times = f"{our_us:.1f},{their_us:.1f},{their_us / our_us:.3f}"
        print(f"{kind},{sizes},{difference:.1e},{times}", flush=True)
    for kind, each in speedups.items():
        print(summary_of(kind, each), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
