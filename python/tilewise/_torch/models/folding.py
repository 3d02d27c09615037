"""A decoding step's RMSNorm, done by the GEMMs on either side of it."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from tilewise import _core
from tilewise._torch.norms import rms_norm
from tilewise._torch.observers import is_unobserved
from tilewise._torch.operators import linear_product
from tilewise._torch.quantized.linear import launch_with_norm
from tilewise._torch.quantized.weight import QuantizedWeight


class _Halves(NamedTuple):
    """What the two GEMMs share, as the binding takes it."""

    weight: Tensor
    eps: float
    weight_offset: float
    weighted: Tensor
    squares: Tensor


class FoldedNorm:
    """Either GEMM may be unable to do its half. Then the norm runs by itself."""

    __slots__ = ("_halves", "_settings")

    def __init__(self, weight: Tensor, eps: float, weight_offset: float) -> None:
        self._settings = weight, eps, weight_offset
        self._halves: _Halves | None = None

    @staticmethod
    def suits(x: Tensor) -> bool:
        return (
            x.is_cuda
            and x.dtype == torch.bfloat16
            and x.shape[0] * x.shape[1] <= _core.most_folded_rows
            and not _is_any_autocast_enabled()
        )

    def start(self, x: Tensor, weight: Any, bias: Any, residual: Tensor, *options: Any) -> Any:
        """`run_linear`, or None if that GEMM can't start the norm of its result."""
        weighted = residual.new_empty(residual.shape)
        squares = residual.new_empty(residual.numel() // _core.folded_run, dtype=torch.float32)
        halves = _Halves(*self._settings, weighted, squares)
        result = _launch(halves, x, weight, bias, residual, *options)
        self._halves = None if result is None else halves
        return result

    def end(self, *arguments: Any) -> Tensor | None:
        """`run_linear` of the normalised result, or None if that GEMM can't end the norm."""
        halves = self._halves
        return None if halves is None else _launch(halves, halves.weighted, *arguments)

    def of(self, x: Tensor) -> Any:
        weight, eps, offset = self._settings
        return rms_norm(x, weight, eps=eps, weight_offset=offset)


def _launch(halves: _Halves, x: Tensor, weight: Any, *others: Any) -> Tensor | None:
    is_quantized = type(weight) is QuantizedWeight
    if not is_unobserved(x, weight.codes if is_quantized else weight, halves.weight, *others[:2]):
        return None
    if is_quantized:
        return launch_with_norm(halves, x, weight, *others)
    product = linear_product(x, weight, *others)
    return None if product is None else product.launch_with_norm(halves)
