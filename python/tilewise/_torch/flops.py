"""What PyTorch's FlopCounterMode counts for each operator."""

import math
import sys
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack


def _product(a: Tensor, *_: Any, out_val: Tensor) -> int:
    return 2 * math.prod(out_val.shape) * int(a.shape[-1])


def _linear(x: Tensor, weight: Tensor, *_: Any, out_val: Tensor) -> int:
    return 2 * math.prod(x.shape) * int(weight.shape[0])


def _deep_gemm(d: Tensor, a: Tensor, *_: Any, out_val: None) -> int:
    return 2 * math.prod(a.shape) * int(d.shape[-1])


_FORMULAS = {
    "matmul": _product,
    "scaled_matmul": _product,
    "grouped_matmul": _product,
    "linear": _linear,
    "sum_by_group": lambda a, b, *_, out_val: 2 * math.prod(a.shape) * b.shape[1],
    "deep_gemm": _deep_gemm,
}


def inform_flop_counters() -> None:
    """Tells those that are running. Registering ahead would import Triton, which takes 0.3 s."""
    if torch._C._len_torch_dispatch_stack() and "torch.utils.flop_counter" in sys.modules:
        for mode in _get_current_dispatch_mode_stack():
            registry = getattr(getattr(mode, "counter", mode), "flop_registry", {})
            for name, formula in _FORMULAS.items():
                if hasattr(torch.ops.tilewise, name):
                    registry.setdefault(getattr(torch.ops.tilewise, name), formula)
