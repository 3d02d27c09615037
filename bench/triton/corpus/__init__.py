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
    operators,
    scans,
    state_spaces,
)
from corpus.cases import CASES, Case, Sizes, configs_of, intercepted, rehearse

__all__ = ["CASES", "Case", "Sizes", "configs_of", "intercepted", "rehearse"]
__all__ += ["attention", "convolutions", "elementwise", "experts", "gemms", "libraries", "losses"]
__all__ += ["norms", "operators", "scans", "state_spaces"]
