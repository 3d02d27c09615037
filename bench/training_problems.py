"""Draws problems to fit the analytical model on.

    training_problems.py LAYERS.csv COUNT SEED [COLUMN=VALUE ...] > PROBLEMS.csv

Half are language-model layers, from a table with columns n and k, at random token counts. The rest
have random sizes. None shares its (n, k) with a table in this folder, on which speed is reported.
"""

import csv
import math
import random
import sys
from pathlib import Path

MOST_OPERATIONS = 3e11
MOST_WEIGHTS = 2e8


def layers_in(path: Path) -> set[tuple[int, int]]:
    with path.open(newline="") as file:
        return {(int(row["n"]), int(row["k"])) for row in csv.DictReader(file)}


def log_uniform(dice: random.Random, low: int, high: int, multiple: int) -> int:
    size = math.exp(dice.uniform(math.log(low), math.log(high)))
    return max(1, round(size / multiple)) * multiple


def draw(dice: random.Random, layers: list[tuple[int, int]]) -> tuple[int, int, int]:
    m = log_uniform(dice, dice.choice([1, 24, 48]), 8192, dice.choice([1, 8, 16, 64]))
    if dice.random() < 0.5:
        return m, *dice.choice(layers)
    n = log_uniform(dice, 96, 16384, dice.choice([8, 64, 128, 256]))
    return m, n, log_uniform(dice, 96, 16384, dice.choice([8, 8, 16, 64, 128, 256]))


def main(layers_path: str, count: str, seed: str, *settings: str) -> None:
    reported = set().union(*map(layers_in, Path(__file__).parent.glob("*.csv")))
    fixed = dict(setting.split("=") for setting in settings)
    k_multiple = 16 if fixed.get("dtype") in ("e4m3", "e5m2") else 8
    layers = sorted(layers_in(Path(layers_path)) - reported)
    dice = random.Random(int(seed))
    problems: dict[tuple[int, int, int], None] = {}
    while len(problems) < int(count):
        m, n, k = draw(dice, layers)
        fits = 2 * m * n * k <= MOST_OPERATIONS and n * k <= MOST_WEIGHTS
        aligned = k % k_multiple == 0 and (m % 8 == 0 or fixed.get("a_layout") != "col")
        if fits and aligned and (n, k) not in reported:
            problems[m, n, k] = None
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["m", "n", "k", *fixed])
    writer.writerows([*sizes, *fixed.values()] for sizes in problems)


if __name__ == "__main__":
    main(*sys.argv[1:])
