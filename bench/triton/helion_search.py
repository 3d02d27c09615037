"""On a GPU: Helion's quick search against `tilewise.triton.helion_autotuner`, with cold caches.

It prints each search's seconds, and its winner's microseconds and configuration.
"""

import argparse
import os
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


def inputs_of(function: Any) -> list[torch.Tensor]:
    return [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in SHAPES[function]]


def microseconds_of(kernel: Any, inputs: list[torch.Tensor]) -> float:
    return float(1e3 * triton.testing.do_bench(lambda: kernel(*inputs), return_mode="median"))


def search(function: Any, tuner: str) -> None:
    settings: dict[str, Any] = {"autotune_effort": "quick"}
    if tuner != "helion":
        settings = {"autotuner_fn": tilewise.triton.helion_autotuner(measure=int(tuner))}
    inputs = inputs_of(function)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TRITON_CACHE_DIR=folder, HELION_CACHE_DIR=folder)
        # A second process would add the seconds of importing PyTorch to both searches.
        kernel = helion.kernel(function, autotune_benchmark_subprocess=False, **settings)
        start = time.perf_counter()
        winner = kernel.autotune(inputs)
        seconds = time.perf_counter() - start
        cells = f"{seconds:.1f}", f"{microseconds_of(kernel, inputs):.2f}", f'"{winner!r}"'
        print(function.__name__, tuner, *cells, sep=",", flush=True)


def main() -> None:
    known = {function.__name__: function for function in SHAPES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", choices=known, action="append", help="by default, all")
    parser.add_argument("--tuner", action="append", help="helion, or how many of ours to time")
    options = parser.parse_args()
    print("kernel,tuner,search_s,winner_us,winner")
    for name in options.kernel or known:
        for tuner in options.tuner or ["helion", "30"]:
            search(known[name], tuner)


if __name__ == "__main__":
    main()
