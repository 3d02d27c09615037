"""Triton GEMMs configured without autotuning: ours, or a kernel of your own."""

from tilewise.triton._autotune import autotune, perf_model
from tilewise.triton._matmul import matmul

__all__ = ["autotune", "matmul", "perf_model"]
