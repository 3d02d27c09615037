"""Picks the fastest GPU matrix-multiply kernel without running any, and tunes any other."""

from tilewise import _core
from tilewise._core import Error, InputError
from tilewise._kernel import Kernel
from tilewise._select import Pick, explain, precompile, rank, select
from tilewise._space import Permutation, Real
from tilewise._tune import Evaluation, Result, Tuner, tune

__version__: str = _core.version

__all__ = [
    "Error",
    "Evaluation",
    "InputError",
    "Kernel",
    "Permutation",
    "Pick",
    "Real",
    "Result",
    "Tuner",
    "explain",
    "precompile",
    "rank",
    "select",
    "tune",
]
