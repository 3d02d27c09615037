"""With no GPU: what choosing from a kernel's code costs, and how right its estimates are.

For each of the corpus's own cases, this ranks the first size and then the others, in CPU time. With
--compile N, it also compiles N configurations of each for Hopper, and prints the compiler's
registers and shared memory beside the estimates.
"""

import argparse
import random
import statistics
import time

from collection.binaries import Binary
from corpus import CASES, Case, Sizes, rehearse
from resources import resources_of
from triton.backends.compiler import GPUTarget
from triton.runtime.errors import PTXASError

from tilewise.triton._choosing import Call, Policy

_POLICY = Policy(device="h100")
_TARGET = GPUTarget("cuda", 90, 32)


def calls_of(case: Case, sizes: Sizes) -> list[Call]:
    return rehearse(case, sizes)[0]


def seconds_to_rank(call: Call) -> float:
    start = time.process_time()
    call.rank(call.pruned(), _POLICY)
    return time.process_time() - start


def print_costs(cases: list[Case]) -> None:
    print("case,configurations,new_kernel_ms,new_size_ms")
    firsts, repeats = [], []
    for case in cases:
        calls = [calls_of(case, sizes)[0] for sizes in case.sizes]
        first, *_ = [1e3 * seconds_to_rank(call) for call in calls]
        # Every specialisation has been lowered by now, and nothing else is remembered.
        repeat = 1e3 * statistics.median(map(seconds_to_rank, calls))
        print(f"{case.name},{len(calls[0].pruned())},{first:.0f},{repeat:.2f}", flush=True)
        firsts.append(first)
        repeats.append(repeat)
    for name, summary in (("median", statistics.median), ("most", max)):
        print(f"{name},,{summary(firsts):.0f},{summary(repeats):.2f}")


def print_resources(cases: list[Case], count: int, seed: int) -> None:
    print("case,configuration,registers,estimate,shared_bytes,estimate")
    errors: dict[str, list[float]] = {"registers": [], "shared": []}
    for case in cases:
        draw = random.Random(f"{case.name} {seed}")
        call = calls_of(case, draw.choice(case.sizes))[0]
        configs = draw.sample(call.pruned(), count)
        ranking = call.rank(configs, _POLICY)
        for place in ranking.order():
            try:
                real = resources_of(Binary.of(call.launch(configs[place]), _TARGET).compile())
            except PTXASError:
                continue
            registers, shared = real["registers"] + real["local_bytes"] // 4, real["smem_bytes"]
            counts = ranking.counts(place)
            name = ranking.name(place).replace(",", "")
            estimates = round(counts["registers"]), round(counts["shared_bytes"])
            print(
                case.name, name, registers, estimates[0], shared, estimates[1], sep=",", flush=True
            )
            # Less than 32 registers, or than 8 KiB, limits no occupancy.
            errors["registers"].append(abs(max(estimates[0], 32) / max(registers, 32) - 1))
            if max(shared, estimates[1]) > 8192:
                errors["shared"].append(abs(estimates[1] - shared) / max(shared, 8192))
    for name, all_errors in errors.items():
        print(
            f"# {name}: {len(all_errors)} kernels, off by {statistics.median(all_errors):.0%} in "
            f"the median and {statistics.mean(all_errors):.0%} on average"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--compile", type=int, default=0, metavar="N")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    own = [case for case in CASES if case.package is None]
    cases = [case for case in own if case.name in options.cases or not options.cases]
    if options.compile:
        print_resources(cases, options.compile, options.seed)
    else:
        print_costs(cases)


if __name__ == "__main__":
    main()
