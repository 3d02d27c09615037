"""Times every built-in Triton candidate on BF16 problems, and prints a table for `tilewise train`.

    sweep.py PROBLEMS.csv [ROUNDS] > TIMES.csv

It spends the most on the candidates that might be the fastest, and so takes about 0.15 s a
problem once they are compiled.
"""

import csv
import random
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tilewise.triton._build import Launch
from tilewise.triton._family import launch_of, packed, rank
from tilewise.triton._timer import Sizes, Timer, launches_for

LEADERS = 24
# A graph is kept so short that the card doesn't lower its clock.
BURST_US = 4000


def _in_bursts(
    timer: Timer, sizes: Sizes, runs: dict[int, tuple[Launch, int]], guesses: Sequence[float]
) -> dict[int, float]:
    """In a random order, so that no configuration is always the one that meets a hot card."""
    waiting = random.sample(list(runs), len(runs))
    times: dict[int, float] = {}
    while waiting:
        burst, total = [], 0.0
        while waiting and total < BURST_US:
            burst.append(waiting.pop())
            total += guesses[burst[-1]] * runs[burst[-1]][1]
        times.update(zip(burst, timer.time(sizes, [runs[one] for one in burst])[0], strict=True))
    return times


def exhaust(timer: Timer, sizes: Sizes, launches: Sequence[Launch], rounds: int) -> list[float]:
    """Microseconds for each launch. The leaders' are the medians of `rounds` more measurements."""
    times = timer.time(sizes, [(launch, 1) for launch in launches])[0]
    best = min(times)
    # Rivals get the same number of launches, and so the same share of the events' own cost.
    count = launches_for(best)
    runs = {
        place: (launches[place], count if us < 1.6 * best else launches_for(2 * us))
        for place, us in enumerate(times)
        if us < 1.6 * best or us < 33
    }
    for place, us in _in_bursts(timer, sizes, runs, times).items():
        times[place] = us

    best = min(times)
    leaders = sorted(runs, key=times.__getitem__)[:LEADERS]
    runs = {place: (launches[place], count) for place in leaders if times[place] < 1.2 * best}
    repeats = []
    for _ in range(rounds):
        time.sleep(1e-6 * best * len(runs) / 2)
        repeats.append(_in_bursts(timer, sizes, runs, times))
    for place in runs:
        times[place] = statistics.median(repeat[place] for repeat in repeats)
    return times


def main(path: str, rounds: str = "5") -> None:
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    timer = Timer("bf16")
    print("m,n,k,b_layout,candidate,time_us")
    for row in rows:
        sizes = Sizes(*(int(row[size]) for size in "mnk"))
        gemm = packed(*sizes[:3], b_layout=row.get("b_layout", "col"))
        picks = sorted(rank(gemm))
        launches = [launch_of(gemm, pick.candidate) for pick in picks]
        for pick, us in zip(picks, exhaust(timer, sizes, launches, int(rounds)), strict=True):
            print(*sizes[:3], gemm["b_layout"], pick.place, f"{us:.2f}", sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
