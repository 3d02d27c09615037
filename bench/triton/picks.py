"""With no GPU: how good `install`'s picks are, by the times in a folder of collect.py's.

It chooses as `install` does, and the folder answers for the compiler. It prints the best time over
the pick's, where each kernel weighs the same. By default it takes the cases that are kept for
validation.
"""

import argparse
import statistics
import types
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from collection.absent_gpu import pretend_h100
from collection.counting import TimedCall, timed_calls
from collection.folder import Folder
from corpus import CASES

from tilewise.triton._building import build_leaders
from tilewise.triton._choosing import Policy


class Shares(NamedTuple):
    first_listed: float
    random: float
    pick: float
    best_of_3: float


def shares_of(timed: TimedCall, policy: Policy) -> Shares:
    names = list(timed.configs)
    best = min(one.microseconds for one in timed.times.values())
    shares = {name: best / one.microseconds for name, one in timed.times.items()}

    def compile_at(place: int) -> Any:
        # One that has no time failed to compile or to load.
        measured = timed.times[names[place]]
        return types.SimpleNamespace(n_regs=measured.registers, n_spills=measured.spilled_registers)

    def best_of(count: int) -> float:
        ranking = timed.call.rank([*timed.configs.values()], policy)
        return max(shares[names[place]] for place in build_leaders(ranking, compile_at, count)[0])

    listed = [shares[name] for name in names if name in shares]
    return Shares(listed[0], statistics.mean(listed), best_of(1), best_of(3))


def print_row(name: str, kernels: list[list[Shares]]) -> None:
    weighted = [(one, 1 / len(kernels) / len(kernel)) for kernel in kernels for one in kernel]
    means = [sum(one[at] * weight for one, weight in weighted) for at in range(len(Shares._fields))]
    below = fifth = 0.0
    for one, weight in sorted(weighted, key=lambda pair: pair[0].pick):
        if below < 0.05:
            fifth = one.pick
        below += weight
    print(name, len(kernels), len(weighted), *(f"{cell:.4f}" for cell in (*means, fifth)), sep=",")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--selector", default="auto")
    options = parser.parse_intermixed_args()
    pretend_h100()
    names = options.cases or [case.name for case in CASES if case.is_for_validation()]
    cases = [case for case in CASES if case.name in names and case.is_available()]
    policy = Policy(selector=options.selector, device="h100")
    kernels = defaultdict(list)
    for timed in timed_calls(cases, Folder(options.folder)):
        kernels[timed.kernel()].append(shares_of(timed, policy))
    if not kernels:
        parser.error(f"{options.folder} has no times of those cases, or they aren't installed")
    print("kernel,kernels,problems", *Shares._fields, "fifth_percentile", sep=",")
    for name, shares in kernels.items():
        print_row(name, [shares])
    print_row("all", [*kernels.values()])


if __name__ == "__main__":
    main()
