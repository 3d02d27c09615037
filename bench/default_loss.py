"""How much slower the kernels of `matmul`'s default are than freely selected ones. Needs a GPU.

    python bench/default_loss.py build/tilewise [OPTION OF `tilewise bench`...]

The sets of random problems have sizes that are uniform in their logarithms.
"""

import csv
import math
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

COUNT = 120


def random_problems(seed: int, multiples: tuple[int, int, int], least: int) -> str:
    rng = random.Random(seed)

    def size(low: int, multiple: int) -> int:
        return math.ceil(low * math.pow(16384 / low, rng.random()) / multiple) * multiple

    rows = (
        f"{size(1, multiples[0])},{size(least, multiples[1])},{size(least, multiples[2])}\n"
        for _ in range(COUNT)
    )
    return "m,n,k\n" + "".join(rows)


SETS: dict[str, Callable[[], str]] = {
    "shapes.csv": Path(__file__).with_name("shapes.csv").read_text,
    "n and k in steps of 128": lambda: random_problems(1, (1, 128, 128), 512),
    "n and k in steps of 8": lambda: random_problems(2, (1, 8, 8), 64),
    "any n and k": lambda: random_problems(3, (1, 1, 1), 64),
}


def log_times(command: list[str], mode: str) -> list[float]:
    table = subprocess.check_output([*command, "--compile", mode, "--format", "csv"], text=True)
    return [math.log(float(row["us"])) for row in csv.DictReader(table.splitlines())]


def main() -> None:
    executable, *options = sys.argv[1:]
    print("problems,mean_loss_percent,worst_loss_percent")
    for name, make in SETS.items():
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
            file.write(make())
            file.flush()
            command = [executable, "bench", "--problems", file.name, *options]
            free, held = log_times(command, "wait"), log_times(command, "auto")
        losses = [ours - best for ours, best in zip(held, free, strict=True)]
        mean, worst = (100 * math.expm1(f(losses)) for f in (statistics.mean, max))
        print(f"{name},{mean:.2f},{worst:.0f}", flush=True)


if __name__ == "__main__":
    main()
