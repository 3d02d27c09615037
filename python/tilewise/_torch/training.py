"""A linear layer in eager training: one node of autograd's graph, where PyTorch has up to seven.

It takes in the transposes, the reshapes, and the casts of autocast's float32 gradients.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch.derivatives import Gradients, linear_gradients
from tilewise._torch.observers import NOBODY, observer_of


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
            if weight is not None:
                grad, x_grad = _times(grad, weight, _core.matmul_product, x_type)
            if x is not None:
                grad, weight_grad = _times(grad, x, _core.product_over_rows, weight_type)
        lacking = weight is not None and x_grad is None, x is not None and weight_grad is None
        if lacking[0] or lacking[1]:
            found = linear_gradients(lacking, grad, x, weight)
            x_grad = found[0] if lacking[0] else x_grad
            weight_grad = found[1] if lacking[1] else weight_grad
        if bias_type is not None:
            rows = tuple(range(grad.dim() - 1))
            bias_grad = grad.sum(rows, dtype=bias_type) if rows else grad
        return x_grad, weight_grad, bias_grad, None


def _times(grad: Tensor, other: Tensor, product_of: Any, dtype: torch.dtype) -> Any:
    """Gives `grad` too, which may have been copied, and None if the product needs a plan."""
    widens = dtype is torch.float32
    product = product_of(grad, other, widens)
    if product is None and not grad.is_contiguous():
        grad = grad.contiguous()
        product = product_of(grad, other, widens)
    return grad, product and product.launch()


# Function.apply only adds checks for torch.func, which never comes this way.
record_linear = super(torch.autograd.Function, tilewise_linear).apply
