"""The host time of a repeated call, beside PyTorch's own, in microseconds.

    python bench/pytorch/host_time.py

A round is a burst of calls that fits the GPU's queue, so that none waits for a kernel.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch

import tilewise

CALLS = 100
ROUNDS = 31

Function = Callable[..., torch.Tensor]


def randn(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def burst(function: Function, operands: list[torch.Tensor]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        function(*operands)
    return (time.perf_counter() - start) * 1e6 / CALLS


def main() -> None:
    matmuls: list[Function] = [tilewise.matmul, torch.matmul]
    linears: list[Function] = [tilewise.linear, torch.nn.functional.linear]
    cases = {
        "matmul 1x4096x4096": (matmuls, [randn(1, 4096), randn(4096, 4096).T]),
        "matmul 32x4096x4096": (matmuls, [randn(32, 4096), randn(4096, 4096).T]),
        "matmul 256x256x256": (matmuls, [randn(256, 256), randn(256, 256)]),
        "matmul 1000x3000x2000": (matmuls, [randn(1000, 2000), randn(2000, 3000)]),
        "matmul 8 of 128x128x64": (matmuls, [randn(8, 128, 64), randn(8, 64, 128)]),
        "matmul of heads to copy": (matmuls, [randn(4, 64, 8, 64).transpose(1, 2)] * 2),
        "linear 32x4096x4096": (linears, [randn(32, 1, 4096), randn(4096, 4096)]),
        "linear with bias": (linears, [randn(32, 1, 4096), randn(4096, 4096), randn(4096)]),
    }
    print("call,us,pytorch_us,ratio")
    for name, (functions, operands) in cases.items():
        rounds = [[burst(function, operands) for function in functions] for _ in range(ROUNDS)]
        ours, theirs = (statistics.median(series) for series in zip(*rounds, strict=True))
        print(f"{name},{ours:.2f},{theirs:.2f},{ours / theirs:.2f}", flush=True)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)


if __name__ == "__main__":
    main()
