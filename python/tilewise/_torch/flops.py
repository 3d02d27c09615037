"""What PyTorch's FlopCounterMode counts for each operator."""

import sys
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack


def _by_depth(a: Tensor, *_: Any, out_val: Tensor) -> Any:
    return 2 * out_val.numel() * a.shape[-1]


def _by_weight(x: Tensor, weight: Tensor, *_: Any, out_val: Tensor) -> Any:
    return 2 * x.numel() * weight.shape[0]


def _scaled(a: Tensor, b: Tensor, *_: Any, out_val: Any) -> Any:
    result = out_val if isinstance(out_val, Tensor) else out_val[0]
    return 2 * result.shape[:-1].numel() * a.shape[-1] * b.shape[-1]


def _grouped(a: Tensor, b: Tensor, *_: Any, out_val: Any) -> Any:
    return 2 * a.numel() * b.shape[-1]


def _quantized(x: Tensor, *rest: Any, out_val: Any) -> Any:
    n, _ = next(each for each in rest if isinstance(each, (list, tuple)))  # The weight's shape.
    return 2 * x.numel() * n


_FORMULAS = {
    "matmul": _by_depth,
    "triton_matmul": _by_depth,
    "scaled_matmul": _scaled,
    "scaled_matmul_to_fp8": _scaled,
    "grouped_matmul": _grouped,
    "grouped_matmul_to_fp8": _grouped,
    "widening_matmul": _by_depth,
    "linear": _by_weight,
    "mixed_linear": _by_weight,
    "quantized_linear": _quantized,
    "deep_gemm": lambda d, a, b, *_, out_val: 2 * a.numel() * b.shape[-2],
}


def inform_flop_counters() -> None:
    """Tells those that are running. Registering ahead would import Triton, which takes 0.3 s."""
    if torch._C._len_torch_dispatch_stack() and "torch.utils.flop_counter" in sys.modules:
        for mode in _get_current_dispatch_mode_stack():
            registry = getattr(getattr(mode, "counter", mode), "flop_registry", {})
            for name, formula in _FORMULAS.items():
                if hasattr(torch.ops.tilewise, name):
                    registry.setdefault(getattr(torch.ops.tilewise, name), formula)
