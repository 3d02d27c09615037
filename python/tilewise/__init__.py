"""Picks the fastest GPU matrix-multiply kernel without running any, and tunes any other."""

import importlib
from typing import TYPE_CHECKING

from tilewise import _core, doe
from tilewise._core import Error, InputError
from tilewise._select import Pick, explain, precompile, rank, select
from tilewise._tuning.functions import Timed, time_gpu
from tilewise._tuning.kernel import Kernel
from tilewise._tuning.results import EntryCheck, Evaluation, Result, SizeResult
from tilewise._tuning.search import Tuner, check_table, compile_only, tune, tune_sizes
from tilewise._tuning.space import Permutation, Real
from tilewise._tuning.subjects import Replay
from tilewise._tuning.table import Table

__version__: str = _core.version

__all__ = [
    "EntryCheck",
    "Error",
    "Evaluation",
    "InputError",
    "Kernel",
    "Permutation",
    "Pick",
    "Real",
    "Replay",
    "Result",
    "SizeResult",
    "Table",
    "Timed",
    "Tuner",
    "check_table",
    "compile_only",
    "doe",
    "explain",
    "precompile",
    "rank",
    "select",
    "time_gpu",
    "tune",
    "tune_sizes",
]

# These import PyTorch when they are first used, so `import *` leaves them out.
_NEED_TORCH = (
    "Linear",
    "QuantizedWeight",
    "compile_graph",
    "configure",
    "decode_attention",
    "from_pretrained",
    "grouped_matmul",
    "install",
    "layer_norm",
    "linear",
    "matmul",
    "moe",
    "optimize",
    "pad_groups",
    "quantize",
    "quantize_fp8",
    "register_experts",
    "rms_norm",
    "route",
    "scaled_matmul",
    "swap_linear",
    "warm_up",
    "warm_up_moe",
)

if TYPE_CHECKING:
    from tilewise._torch import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name not in _NEED_TORCH:
            raise AttributeError(f"module 'tilewise' has no attribute {name!r}")
        try:
            module = importlib.import_module("tilewise._torch")
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            message = f"tilewise.{name} needs PyTorch; run 'pip install torch'"
            raise ModuleNotFoundError(message, name="torch") from None
        globals().update({each: getattr(module, each) for each in _NEED_TORCH})
        return globals()[name]
