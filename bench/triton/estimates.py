"""With no GPU: what choosing from a kernel's code costs, and how right its estimates are.

For each of the corpus's kernels, this ranks the first size and then the others, in CPU time. With
--compile N, it compiles N configurations of each case for Hopper, and prints the compiler's
registers and shared memory beside the estimates.
"""

import argparse
import gc
import random
import statistics
import time
from collections import defaultdict

import triton
from collection.absent_gpu import pretend_h100
from collection.binaries import Binary
from corpus import CASES, Case, Sizes, configs_of, rehearse
from resources import resources_of
from triton.backends.compiler import GPUTarget
from triton.runtime.errors import PTXASError

from tilewise.triton._choosing import Call, Policy

_POLICY = Policy(device="h100")
_TARGET = GPUTarget("cuda", 90, 32)


def calls_of(case: Case, sizes: Sizes) -> list[Call]:
    return rehearse(case, sizes)[0]


def milliseconds_to_rank(call: Call, configs: list[triton.Config]) -> float:
    start = time.process_time()
    call.rank(configs, _POLICY)
    return 1e3 * (time.process_time() - start)


def print_costs(cases: list[Case]) -> None:
    print("kernel,configurations,new_kernel_ms,new_size_ms")
    calls = defaultdict(list)
    for call in (call for case in cases for sizes in case.sizes for call in calls_of(case, sizes)):
        if len(configs := list(configs_of(call).values())) > 1:
            calls[call.tuner].append((call, configs))
    # Collecting all these calls' garbage is no part of any one choice.
    gc.freeze()
    firsts, repeats = [], []
    for tuner, launches in calls.items():
        first, *_ = [milliseconds_to_rank(*launch) for launch in launches]
        # Every specialisation has been lowered by now, and nothing else is remembered.
        repeat = statistics.median(milliseconds_to_rank(*launch) for launch in launches)
        print(f"{tuner.base_fn.__name__},{len(launches[0][1])},{first:.0f},{repeat:.2f}")
        firsts.append(first)
        repeats.append(repeat)
    for name, summary in (("median", statistics.median), ("most", max)):
        print(f"{name} of {len(calls)},,{summary(firsts):.0f},{summary(repeats):.2f}")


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
    pretend_h100()
    available = [case for case in CASES if case.is_available()]
    cases = [case for case in available if case.name in options.cases or not options.cases]
    if options.compile:
        print_resources(cases, options.compile, options.seed)
    else:
        print_costs(cases)


if __name__ == "__main__":
    main()
