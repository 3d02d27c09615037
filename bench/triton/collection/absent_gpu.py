"""Answers the questions that libraries ask of a GPU, so that their calls can be rehearsed."""

import os
import types

import torch
import triton
from triton.backends.compiler import GPUTarget

_H100 = types.SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    multi_processor_count=132,
    shared_memory_per_block_optin=232448,
    L2_cache_size=50 << 20,
    total_memory=80 << 30,
)


def pretend_h100() -> None:
    """For the rest of the process. Call it before a library is imported."""
    limits = {
        "max_shared_mem": _H100.shared_memory_per_block_optin,
        "multiprocessor_count": _H100.multi_processor_count,
    }
    driver = types.SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 10 * _H100.major + _H100.minor, 32),
        get_current_device=lambda: 0,
        get_benchmarker=lambda: None,
        utils=types.SimpleNamespace(get_device_properties=lambda _: limits),
    )
    triton.runtime.driver.set_active(driver)
    torch.cuda.get_device_properties = lambda *_, **__: _H100
    torch.cuda.device_count = lambda: 1
    torch.cuda.current_device = lambda: 0
    os.environ.update(GEMS_VENDOR="nvidia", ARCH=str(_H100.major))
