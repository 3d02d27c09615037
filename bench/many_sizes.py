"""How near the optimum one search of twelve GEMM sizes comes, replayed from the shipped timings.

Usage: python bench/many_sizes.py [TRIALS]
"""

import csv
import gzip
import math
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tilewise

DATA = Path(__file__).resolve().parents[1] / "models/data"
COMMAND = Path(tilewise._core.__file__).parent / "tilewise"
SIZES = 12
RUNS_A_SIZE = 15

Size = tuple[int, int, int]
Draw = Callable[[list[Size], random.Random], tuple[list[Size], list[Size]]]


def named(size: Size) -> dict[str, int]:
    return dict(zip("mnk", size, strict=True))


class Form:
    """The timings of one family's kernels on problems of one type, layout and epilogue."""

    def __init__(self, timings: Path, **kind: str) -> None:
        self.candidates = timings.parent / "candidates.csv"
        with self.candidates.open() as file:
            self.kernels = {row.pop("candidate"): row for row in csv.DictReader(file)}
        self.rows: dict[Size, list[dict[str, str]]] = defaultdict(list)
        with gzip.open(timings, "rt") as file:
            for row in csv.DictReader(file):
                if kind.items() <= (row | self.kernels[row["candidate"]]).items():
                    self.rows[int(row["m"]), int(row["n"]), int(row["k"])].append(row)

    def replay(self, sizes: list[Size], folder: Path) -> tilewise.Replay:
        rows = [row for size in sizes for row in self.rows[size]]
        with (folder / "times.csv").open("w") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        files: list[str | Path] = [
            folder / "times.csv",
            "--candidates",
            self.candidates,
            "--store",
            folder / "times.db",
        ]
        subprocess.run([COMMAND, "import", *files], check=True, stdout=subprocess.DEVNULL)
        return tilewise.Replay(folder / "times.db")

    def share(self, size: Size, configuration: dict[str, Any] | None) -> float:
        """Of the optimum. It is zero for no answer, and for a kernel that can't run the size."""
        times = {row["candidate"]: float(row["time_us"]) for row in self.rows[size]}
        for candidate, time in times.items():
            kernel = self.kernels[candidate]
            if configuration and all(
                kernel.get(name, str(value)) == str(value) for name, value in configuration.items()
            ):
                return min(times.values()) / time
        return 0


def nearest_optimum(form: Form, tuned: list[Size], size: Size) -> dict[str, str]:
    """What a table of exhaustive searches would answer, if it gave the nearest size's winner."""

    def distance(other: Size) -> float:
        return math.hypot(*(math.log2(a / b) for a, b in zip(size, other, strict=True)))

    rows = form.rows[min(tuned, key=distance)]
    return form.kernels[min(rows, key=lambda row: float(row["time_us"]))["candidate"]]


def scattered(sizes: list[Size], chance: random.Random) -> tuple[list[Size], list[Size]]:
    """Any twelve, and the others that lie within their ranges."""
    tuned = chance.sample(sizes, SIZES)
    ranges = [range(min(axis), max(axis) + 1) for axis in zip(*tuned, strict=True)]
    inside = [size for size in sizes if all(map(range.__contains__, ranges, size))]
    return tuned, [size for size in inside if size not in tuned]


def layers(count: int) -> Draw:
    def draw(sizes: list[Size], chance: random.Random) -> tuple[list[Size], list[Size]]:
        """Some weights' shapes, each at token counts spread over its range, and those between."""
        by_layer = defaultdict(list)
        for size in sorted(sizes):
            by_layer[size[1:]].append(size)
        each = SIZES // count
        chosen = chance.sample([row for row in by_layer.values() if len(row) > each + 2], count)
        tuned = [row[round(i * (len(row) - 1) / (each - 1))] for row in chosen for i in range(each)]
        return tuned, [size for row in chosen for size in row if size not in tuned]

    return draw


def trial(form: Form, draw: Draw, seed: int, folder: Path) -> list[float]:
    tuned, between = draw(list(form.rows), random.Random(seed))
    replay = form.replay(tuned, folder)
    sizes = [named(size) for size in tuned]
    alone = [
        tilewise.tune_sizes(replay, sizes=[size], budget=RUNS_A_SIZE, seed=seed)[0]
        for size in sizes
    ]

    def found(results: list[tilewise.SizeResult]) -> float:
        choices = [each.choice.configuration if each.choice else None for each in results]
        return statistics.mean(map(form.share, tuned, choices))

    def together(subject: tilewise.Replay, path: Path) -> list[float]:
        results = tilewise.tune_sizes(
            subject, sizes=sizes, budget=SIZES * RUNS_A_SIZE, seed=seed, table=path
        )
        table = tilewise.Table(path, device="NVIDIA H100 80GB HBM3")
        looked_up = [form.share(size, table.get(**named(size))) for size in between]
        return [found(results), statistics.mean(looked_up)]

    borrowed = [form.share(size, nearest_optimum(form, tuned, size)) for size in between]
    return [
        *together(replay, folder / "table.json"),
        *together(tilewise.Replay(replay.path, forecast=True), folder / "forecast.json"),
        found(alone),
        statistics.mean(borrowed),
    ]


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    triton = Form(DATA / "triton/validation_times.csv.gz", b_layout="col")
    cutlass = Form(
        DATA / "cutlass/validation_times.csv.gz", dtype="bf16", b_layout="col", epilogue="none"
    )
    print(f"{'':50}with a forecast")
    print(f"{'':32}together between together between  alone nearest")
    for name, form, draw in [
        ("Triton, 2 layers x 6 values of m", triton, layers(2)),
        ("Triton, 3 layers x 4 values of m", triton, layers(3)),
        ("Triton, any 12 problems", triton, scattered),
        ("CUTLASS, any 12 problems", cutlass, scattered),
    ]:
        shares = []
        for seed in range(trials):
            with tempfile.TemporaryDirectory() as folder:
                shares.append(trial(form, draw, seed, Path(folder)))
        print(
            f"{name:32}",
            *(f"{statistics.mean(each):7.3f}" for each in zip(*shares, strict=True)),
            flush=True,
        )


if __name__ == "__main__":
    main()
