"""How near Triton picks come to exhaustive autotuning: the best candidate's time over the pick's.

    efficiency.py TIMES.csv.gz [SELECTOR...]

The picks are those of `tilewise.triton.matmul` on an H100, and their times come from the table, so
no GPU is needed. A selector is analytical, auto or a model's file.
"""

import csv
import gzip
import statistics
import sys
import time
from collections import defaultdict

from tilewise.triton._family import packed, rank


def main(path: str, *selectors: str) -> None:
    times: dict[tuple[int, int, int], dict[int, float]] = defaultdict(dict)
    with gzip.open(path, "rt", newline="") as file:
        for row in csv.DictReader(file):
            if row.get("b_layout", "col") != "col":
                continue
            sizes = int(row["m"]), int(row["n"]), int(row["k"])
            times[sizes][int(row["candidate"])] = float(row["time_us"])

    print("selector,problems,mean,median,worst,mean_best_of_4,selection_us")
    for selector in selectors or ("analytical", "auto"):
        firsts, fours, seconds = [], [], []
        for sizes, measured in times.items():
            start = time.perf_counter()
            picks = rank({**packed(*sizes), "device": "h100", "selector": selector}, count=4)
            seconds.append(time.perf_counter() - start)
            shares = [min(measured.values()) / measured[pick.place] for pick in picks]
            firsts.append(shares[0])
            fours.append(max(shares))
        figures = statistics.mean(firsts), statistics.median(firsts), min(firsts)
        cells = [f"{figure:.4f}" for figure in (*figures, statistics.mean(fours))]
        print(selector, len(times), *cells, round(1e6 * statistics.median(seconds)), sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
