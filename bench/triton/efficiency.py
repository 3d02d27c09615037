"""How near Triton picks come to exhaustive autotuning: the best candidate's time over the pick's.

    efficiency.py TIMES.csv.gz [SELECTOR...]

The picks are those of `tilewise.triton.matmul` on an H100, and their times come from the table, so
no GPU is needed. A selector is analytical, auto or a model's file, or else code: the ranking for
any kernel, which doesn't know that this one is a GEMM.
"""

import csv
import gzip
import statistics
import sys
import time
from collections import defaultdict

import torch

from tilewise.triton._family import launch_of, packed, rank
from tilewise.triton._kernel import gemm
from tilewise.triton._ranking import Launch, Ranking, judge_for


def first_four(m: int, n: int, k: int, selector: str) -> list[int]:
    """The candidates' numbers."""
    problem = {**packed(m, n, k), "device": "h100"}
    if selector != "code":
        return [pick.place for pick in rank(problem | {"selector": selector}, count=4)]
    tensors = [
        torch.empty(size, dtype=torch.bfloat16, device="meta") for size in (m * k, n * k, m * n)
    ]
    tensors += [
        torch.empty(1 << 26, dtype=kind, device="meta") for kind in (torch.float, torch.int)
    ]
    legal = sorted(rank(problem))
    ranking = Ranking(judge_for("h100", "auto"))
    for pick in legal:
        launch = launch_of(problem, pick.candidate)
        args = (*tensors, m, n, k, k, k, m * k, n * k, *launch.schedule())
        kwargs = launch.binary.constants() | launch.binary.options()
        ranking.add(Launch(gemm, (launch.programs,), args, kwargs, {}))
    return [legal[place].place for place in ranking.order()[:4]]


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
            picks = first_four(*sizes, selector)
            seconds.append(time.perf_counter() - start)
            shares = [min(measured.values()) / measured[pick] for pick in picks]
            firsts.append(shares[0])
            fours.append(max(shares))
        figures = statistics.mean(firsts), statistics.median(firsts), min(firsts)
        cells = [f"{figure:.4f}" for figure in (*figures, statistics.mean(fours))]
        print(selector, len(times), *cells, round(1e6 * statistics.median(seconds)), sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
