"""Triton kernels of many kinds, with configurations and sizes, to train and test rankers on."""

from corpus import (
    attention,
    convolutions,
    elementwise,
    experts,
    gemms,
    libraries,
    losses,
    norms,
    scans,
)
from corpus.cases import CASES, Case, intercepted

__all__ = ["CASES", "Case", "attention", "convolutions", "elementwise", "experts", "gemms"]
__all__ += ["intercepted", "libraries", "losses", "norms", "scans"]
