"""Runs examples/triton_linear.py under `triton.autotune`, and under `tilewise.triton.autotune`.

    PYTHONPATH=examples tuning_time.py MxNxK...

It prints the seconds that each one's first call takes, and the microseconds of the kernel that each
chose. Compiling counts in the first call of a size only if Triton's cache lacks the kernels.
"""

import functools
import sys
import time

import torch
import triton
import triton.testing
import triton_linear


def main(*problems: str) -> None:
    tuned = triton.autotune(triton_linear.CONFIGS, key=["M", "N", "K"])
    kernels = (triton_linear.picked, tuned(triton_linear.linear_relu_kernel))
    print("problem,picked_s,tuned_s,picked_us,tuned_us")
    for problem in problems:
        m, n, k = map(int, problem.split("x"))
        x = torch.randn(m, k, dtype=torch.float16, device="cuda")
        w = torch.randn(k, n, dtype=torch.float16, device="cuda")
        calls = [functools.partial(triton_linear.linear_relu, x, w, one) for one in kernels]
        figures = []
        for call in calls:
            start = time.perf_counter()
            call()
            torch.cuda.synchronize()
            figures.append(time.perf_counter() - start)
        figures += [
            1e3 * triton.testing.do_bench(call, 5, 25, return_mode="median") for call in calls
        ]
        print(problem, *(f"{figure:.3f}" for figure in figures), sep=",", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
