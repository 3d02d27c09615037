"""On a GPU: Inductor's timing of its Triton templates against our pick, with cold caches.

    inductor_templates.py [TUNER...]

A tuner is `inductor`, or the number of templates that `tilewise.triton.install` leaves it to time.
"""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import triton
from fresh_process import compare_tuners
from torch._inductor import config
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import tilewise.triton


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def programs() -> Iterator[tuple[str, Callable[..., Any], list[torch.Tensor]]]:
    yield "mm", torch.mm, [random(4096, 4096), random(4096, 4096)]
    yield "thin mm", torch.mm, [random(64, 4096), random(4096, 14336)]
    yield "bmm", torch.bmm, [random(32, 512, 128), random(32, 128, 512)]
    tensors = random(16, 128, 56, 56), random(128, 128, 3, 3)
    images = [one.contiguous(memory_format=torch.channels_last) for one in tensors]
    yield "convolution", functools.partial(torch.conv2d, padding=1), images
    causal = create_block_mask(lambda b, h, m, n: m >= n, None, None, 4096, 4096)
    attend = functools.partial(flex_attention, block_mask=causal)
    yield "flex attention", attend, [random(2, 16, 4096, 128) for _ in range(3)]
    yield "flex decoding", flex_attention, [random(16, 16, t, 128) for t in (1, 4096, 4096)]


def measure(tuner: str) -> None:
    config.max_autotune_gemm_backends = config.max_autotune_conv_backends = "TRITON"
    if tuner != "inductor":
        tilewise.triton.install(measure=int(tuner), inductor=True)
    # The first compile of all pays for imports, and for starting the compiler's processes.
    torch.compile(torch.relu)(random(8))
    for name, function, inputs in programs():
        torch.compiler.reset()
        compiled = torch.compile(function, mode="max-autotune-no-cudagraphs", dynamic=False)
        start = time.perf_counter()
        result = compiled(*inputs)
        first = time.perf_counter() - start
        torch.testing.assert_close(result, function(*inputs), rtol=0.05, atol=1)
        call = functools.partial(compiled, *inputs)
        later = triton.testing.do_bench(call, 5, 25, return_mode="median")
        print(f"{tuner},{name},{first:.2f},{1e3 * later:.1f}", flush=True)


if __name__ == "__main__":
    compare_tuners(measure, "tuner,program,first_call_s,later_calls_us", ["inductor", "0"])
