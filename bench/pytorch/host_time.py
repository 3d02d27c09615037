"""The host time of a repeated call, beside PyTorch's own, in microseconds.

    python bench/pytorch/host_time.py

A round is a burst of calls that fits the GPU's queue, so that none waits for a kernel.
`installed_us` is PyTorch's call under `tilewise.install`.
"""

import copy
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import tilewise

CALLS = 100
ROUNDS = 31
# In a backward pass, which would otherwise be mostly the start of autograd's engine.
LAYERS = 20

Call = Callable[[], object]


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def matmuls(a: Tensor, b: Tensor) -> tuple[Call, Call, int]:
    return partial(tilewise.matmul, a, b), partial(torch.matmul, a, b), 1


def linears(*operands: Tensor) -> tuple[Call, Call, int]:
    return partial(tilewise.linear, *operands), partial(nn.functional.linear, *operands), 1


def gated_linears(x: Tensor, weight: Tensor, residual: Tensor) -> tuple[Call, Call, int]:
    def theirs() -> Tensor:
        gate, up = nn.functional.linear(x, weight).chunk(2, -1)
        return nn.functional.silu(gate) * up + residual

    options: dict[str, Any] = {"activation": "swiglu", "residual": residual, "read_next": weight}
    return partial(tilewise.linear, x, weight, **options), theirs, 1


def layers(
    dtype: torch.dtype, step: Callable[[nn.Module, Tensor], object]
) -> tuple[Call, Call, int]:
    stock = nn.Sequential(*(nn.Linear(256, 256) for _ in range(LAYERS))).to("cuda", dtype)
    swapped, x = copy.deepcopy(stock), randn(4, 8, 256).to(dtype).requires_grad_()
    tilewise.swap_linear(swapped)
    return partial(step, swapped, x), partial(step, stock, x), LAYERS


def forward(model: nn.Module, x: Tensor) -> object:
    return model(x)


def both_ways(model: nn.Module, x: Tensor) -> object:
    with torch.autocast("cuda", torch.bfloat16, enabled=x.dtype == torch.float32):
        result = model(x)
    return torch.autograd.grad(result, [x, *model.parameters()], result)


def burst(call: Call, calls_in_one: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS // calls_in_one):
        call()
    return (time.perf_counter() - start) * 1e6 / CALLS


def one_round(ours: Call, theirs: Call, calls_in_one: int) -> list[float]:
    times = [burst(call, calls_in_one) for call in (ours, theirs)]
    with tilewise.install():
        return [*times, burst(theirs, calls_in_one)]


def main() -> None:
    cases = {
        "matmul 1x4096x4096": matmuls(randn(1, 4096), randn(4096, 4096).T),
        "matmul 32x4096x4096": matmuls(randn(32, 4096), randn(4096, 4096).T),
        "matmul 256x256x256": matmuls(randn(256, 256), randn(256, 256)),
        "matmul 1000x3000x2000": matmuls(randn(1000, 2000), randn(2000, 3000)),
        "matmul 8 of 128x128x64": matmuls(randn(8, 128, 64), randn(8, 64, 128)),
        "matmul of heads to copy": matmuls(*[randn(4, 64, 8, 64).transpose(1, 2)] * 2),
        "linear 32x4096x4096": linears(randn(32, 1, 4096), randn(4096, 4096)),
        "linear with bias": linears(randn(32, 1, 4096), randn(4096, 4096), randn(4096)),
        "linear with gate and residual and read_next": gated_linears(
            randn(32, 1, 4096), randn(4096, 4096), randn(32, 1, 2048)
        ),
        "layer that needs a gradient": layers(torch.bfloat16, forward),
        "layer with its backward pass": layers(torch.bfloat16, both_ways),
        "the same under autocast": layers(torch.float32, both_ways),
        "float32 layer left to PyTorch": layers(torch.float32, forward),
    }
    print("call,us,pytorch_us,installed_us")
    for name, case in cases.items():
        rounds = [one_round(*case) for _ in range(ROUNDS)]
        medians = (f"{statistics.median(series):.2f}" for series in zip(*rounds, strict=True))
        print(name, *medians, sep=",", flush=True)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)


if __name__ == "__main__":
    main()
