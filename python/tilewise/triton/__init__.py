"""Triton kernels configured without autotuning: our GEMM, your own kernels, or a library's."""

from tilewise.triton._autotune import autotune, helion_autotuner, perf_model
from tilewise.triton._explaining import explain
from tilewise.triton._installing import Installation, install, uninstall
from tilewise.triton._matmul import matmul

__all__ = [
    "Installation",
    "autotune",
    "explain",
    "helion_autotuner",
    "install",
    "matmul",
    "perf_model",
    "uninstall",
]
