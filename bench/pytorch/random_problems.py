"""Times tilewise.matmul against torch.matmul on random BF16 problems of every kind.

    python bench/pytorch/random_problems.py [--count 400] [--seed 0] [--csv FILE]

Each size is log-uniform from 1 to 2^16, and k to 2^18, in any layouts. A third are batched, and a
quarter unaligned. Both sides run from CUDA graphs, on operands that are not in L2, with a small
ordinary kernel after each launch, whose time counts.
"""

import argparse
import csv
import math
import random
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from graph_timer import GraphTimer

import tilewise

MOST_ELEMENTS = 2**28
MOST_PRODUCTS = 2**38


class Problem(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1
    a_layout: str = "row"
    b_layout: str = "col"

    def elements(self) -> int:
        return self.batch * (self.m * self.k + self.k * self.n + self.m * self.n)


EXAMPLES = [
    Problem(9, 1, 4, 8192),
    Problem(4, 4, 4, 100_000, "row", "row"),
    Problem(32, 32, 262_144, 1, "col", "row"),
    Problem(1, 1, 2**24),
    *(Problem(4096, 4096, k) for k in (1, 3, 20, 40, 128)),
]


def draw(rng: random.Random) -> Problem:
    def size(most: int) -> int:
        return round(math.pow(most, rng.random()))

    batched, multiple = rng.random() < 1 / 3, 1 if rng.random() < 1 / 4 else 8
    while True:
        m, n, k = (math.ceil(size(most) / multiple) * multiple for most in (2**16, 2**16, 2**18))
        batch = 1 + size(2**16) if batched else 1
        problem = Problem(m, n, k, batch, *rng.choices(["row", "col"], k=2))
        if problem.elements() <= MOST_ELEMENTS and batch * m * n * k <= MOST_PRODUCTS:
            return problem


class Race:
    def __init__(self) -> None:
        self.pool = torch.randn(3 * MOST_ELEMENTS, device="cuda", dtype=torch.bfloat16)
        self.timer = GraphTimer()

    def operands(self, problem: Problem, number: int) -> list[torch.Tensor]:
        m, n, k, batch, a_layout, b_layout = problem
        start = number * (problem.elements() // 512 + 2) * 512
        pair = []
        for rows, columns, layout in (m, k, a_layout), (k, n, b_layout):
            flat = self.pool[start : start + batch * rows * columns]
            start += (len(flat) // 256 + 1) * 256
            stack = (
                flat.view(batch, rows, columns)
                if layout == "row"
                else flat.view(batch, columns, rows).mT
            )
            pair.append(stack if batch > 1 else stack[0])
        return pair

    def error(self, problem: Problem) -> float:
        """Of our result's corner, as a share of its size."""
        a, b = self.operands(problem, 0)
        exact = a[..., -16:, :].double() @ b[..., -16:].double()
        return float((tilewise.matmul(a, b)[..., -16:, -16:] - exact).norm() / exact.norm())

    def microseconds(self, problem: Problem) -> list[float]:
        """Ours, and PyTorch's."""

        def launch(matmul: Callable[..., torch.Tensor], number: int) -> torch.Tensor:
            return matmul(*self.operands(problem, number))

        least_us = problem.elements() / 1.5e6 + math.prod(problem[:4]) / 4e8
        launches = [partial(launch, matmul) for matmul in (tilewise.matmul, torch.matmul)]
        return self.timer.microseconds(launches, least_us)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", type=Path, help="write each problem's times there")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    problems = [draw(rng) for _ in range(arguments.count)]

    race = Race()
    # Threads also compile whatever isn't built in side by side.
    with ThreadPoolExecutor(12) as threads:
        error = max(threads.map(race.error, EXAMPLES + problems))
    times = {problem: race.microseconds(problem) for problem in EXAMPLES + problems}
    speedups = {problem: theirs / ours for problem, (ours, theirs) in times.items()}

    print(torch.cuda.get_device_name(), f"PyTorch {torch.__version__}, largest error {error:.2%}")
    for title, some in (
        ("examples", EXAMPLES),
        ("slowest", sorted(problems, key=speedups.__getitem__)[:10]),
    ):
        print(title)
        for problem in some:
            print(f"  {problem}: {times[problem][0]:.1f} us, {speedups[problem]:.2f}x")
    drawn = [speedups[problem] for problem in problems]
    print(
        f"{len(drawn)} problems: {statistics.geometric_mean(drawn):.3f}x, "
        f"{sum(speedup < 0.9 for speedup in drawn) / len(drawn):.1%} under 0.9x, "
        f"the worst {min(drawn):.2f}x"
    )
    if arguments.csv:
        with arguments.csv.open("w", newline="") as file:
            rows = [(*problem, *pair) for problem, pair in times.items()]
            csv.writer(file).writerows([(*Problem._fields, "us", "pytorch_us"), *rows])


if __name__ == "__main__":
    main()
