"""A linear layer in eager training: one node of autograd's graph, where PyTorch has up to seven.

It takes in the transposes, the reshapes, and the casts of autocast's float32 gradients.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.derivatives import Gradients, as_rows
from tilewise._torch.observers import NOBODY, observer_of
from tilewise._torch.operators import ops

# Never freed, since a CUDA graph may read them.
_ones: dict[tuple[Any, ...], Tensor] = {}


class tilewise_linear(torch.autograd.Function):
    """Named as the node should be.

    It takes the tensors that get gradients, then the product with its operands or their copies.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, made: Any) -> Any:
        product, left, right = made
        for_x, for_weight, for_bias, _ = ctx.needs_input_grad
        ctx.save_for_backward(left if for_weight else None, right if for_x else None)
        ctx.types = x.dtype, weight.dtype, bias.dtype if bias is not None and for_bias else None
        return product.result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        x, weight = ctx.saved_tensors
        x_type, weight_type, bias_type = ctx.types
        x_grad = weight_grad = bias_grad = None
        if observer_of(grad, grad, x, weight) == NOBODY:
            if x is not None:
                grad, weight_grad = _times(grad, x, _core.product_over_rows, weight_type)
            if bias_type is not None:
                bias_grad = _sum_of_rows(grad, bias_type)
            # Last, so that it is still in L2 for the layer before.
            if weight is not None:
                grad, x_grad = _times(grad, weight, _core.matmul_product, x_type)
        if x_grad is None and weight is not None:
            x_grad = ops.matmul.default(grad, weight)
        if weight_grad is None and x is not None:
            weight_grad = ops.matmul.default(as_rows(grad).mT, as_rows(x))
        if bias_grad is None and bias_type is not None:
            bias_grad = as_rows(grad).sum(0, dtype=bias_type)
        return x_grad, weight_grad, bias_grad, None


def _times(grad: Tensor, other: Tensor, product_of: Any, dtype: torch.dtype) -> Any:
    """Gives `grad` too, which may have been copied, and None if the product needs a plan."""
    widens = dtype is torch.float32
    product = product_of(grad, other, widens)
    if product is None and not grad.is_contiguous():
        grad = grad.contiguous()
        product = product_of(grad, other, widens)
    return grad, product and product.launch()


def _sum_of_rows(grad: Tensor, dtype: torch.dtype) -> Tensor | None:
    """As a GEMM with a row of ones, which takes about half as long as PyTorch's sum."""
    ones = _ones_like(grad)
    product = None if ones is None else _core.sum_of_rows(grad, ones, dtype is torch.float32)
    return None if product is None else product.launch()


def _ones_like(grad: Tensor) -> Tensor | None:
    """At least one for each row. A stream fills its own, so that it need wait for no other."""
    gpu, rows = grad.get_device(), grad.shape[:-1].numel()
    key = gpu, runtime.current_stream(gpu), grad.dtype, rows.bit_length()
    ones = _ones.get(key)
    if ones is None and not runtime.is_capturing():
        ones = _ones.setdefault(key, torch.ones(1 << key[-1], dtype=grad.dtype, device=grad.device))
    return ones


# Function.apply only adds checks for torch.func, which never comes this way.
record_linear = super(torch.autograd.Function, tilewise_linear).apply
