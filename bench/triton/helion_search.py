"""On a GPU: Helion's quick search against `tilewise.triton.helion_autotuner`, with cold caches.

helion_search.py [KERNEL...]
"""

import os
import sys
import tempfile
import time
from typing import Any

import helion
import helion.language as hl
import torch
import triton

import tilewise.triton


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    d = torch.empty([a.size(0), b.size(1)], dtype=a.dtype, device=a.device)
    for rows, columns in hl.tile(d.size()):
        sums = hl.zeros([rows, columns], dtype=torch.float32)
        for depths in hl.tile(a.size(1)):
            sums = torch.addmm(sums, a[rows, depths], b[depths, columns])
        d[rows, columns] = sums
    return d


def softmax(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        y[rows, :] = torch.softmax(x[rows, :].float(), -1).to(x.dtype)
    return y


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        values = x[rows, :].float()
        scales = torch.rsqrt(torch.mean(values * values, -1, keepdim=True) + 1e-6)
        y[rows, :] = (values * scales * weight[:]).to(x.dtype)
    return y


def add_transposed(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    d = torch.empty_like(a)
    for rows, columns in hl.tile(a.size()):
        d[rows, columns] = a[rows, columns] + b[columns, rows].T
    return d


SHAPES: dict[Any, list[tuple[int, ...]]] = {
    matmul: [(4096, 4096), (4096, 4096)],
    softmax: [(8192, 4096)],
    rms_norm: [(8192, 4096), (4096,)],
    add_transposed: [(4096, 8192), (8192, 4096)],
}


def search(function: Any, **settings: Any) -> tuple[float, float]:
    """Its seconds, and the winner's microseconds."""
    inputs = [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in SHAPES[function]]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TRITON_CACHE_DIR=folder, HELION_CACHE_DIR=folder)
        # A second process would add the seconds of importing PyTorch to both searches.
        kernel = helion.kernel(function, autotune_benchmark_subprocess=False, **settings)
        start = time.perf_counter()
        kernel(*inputs)
        seconds = time.perf_counter() - start
        return seconds, 1e3 * triton.testing.do_bench(lambda: kernel(*inputs), return_mode="median")


def main(*names: str) -> None:
    print("kernel,helion_s,helion_us,tilewise_s,tilewise_us,speed")
    for function in SHAPES:
        if function.__name__ in names or not names:
            ours = search(function, autotuner_fn=tilewise.triton.helion_autotuner(measure=30))
            theirs = search(function, autotune_effort="quick")
            cells = (f"{cell:.2f}" for cell in (*theirs, *ours, theirs[1] / ours[1]))
            print(function.__name__, *cells, sep=",", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
