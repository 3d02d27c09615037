"""Prints problems in which some matrix is unaligned, for fitting the costs of realigning.

    python bench/unaligned_problems.py COUNT > problems.csv

Each n and k is 24 to 31 past a multiple of 64, which keeps clear of the benchmarks.
"""

import math
import random
import sys

LAYOUTS = (("row", "col"), ("col", "col"), ("col", "col"), ("row", "row"), ("col", "row"))
MOST_PRODUCTS = 5e10


def draw_size(draw: random.Random, least: int, most: int) -> int:
    size = round(math.exp(draw.uniform(math.log(least), math.log(most))))
    return size if size < 64 else size // 64 * 64 + 24 + draw.choice((0, 0, 0, 1, 2, 4, 7))


def main() -> None:
    draw = random.Random(1)
    rows: list[str] = []
    while len(rows) < int(sys.argv[1]):
        m, n, k = draw_size(draw, 2, 8192), draw_size(draw, 128, 16384), draw_size(draw, 128, 16384)
        a_layout, b_layout = draw.choice(LAYOUTS)
        lengths = (k if a_layout == "row" else m, k if b_layout == "col" else n, n)
        if m * n * k < MOST_PRODUCTS and any(length % 8 for length in lengths):
            rows.append(f"{m},{n},{k},{a_layout},{b_layout}")
    print("m,n,k,a_layout,b_layout", *rows, sep="\n")


if __name__ == "__main__":
    main()
