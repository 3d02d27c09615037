"""The GEMMs that a server's layers are given: all the GPU work that a plug-in adds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tilewise._torch import linear, matmul, scaled_matmul, warm_up
from tilewise._torch.warming import warm_up_scaled_matmul

SIXTEEN_BIT_FORMATS = {torch.bfloat16: "BF16", torch.float16: "FP16"}
SCALE_BLOCK = (128, 128)

Multiply = Callable[..., Tensor]


class Gemm(NamedTuple):
    multiply: Multiply
    # Takes the arguments of one call and the most tokens, and readies the kernels for all such.
    warm_up: Callable[..., None]


def _dense(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The weights aren't called constant: servers update and offload them while they run."""
    # A server's own class of parameter would send each call through the dispatcher.
    return linear(x, weight.data, bias)


def _warm_up_dense(x: Tensor, weight: Tensor, bias: Tensor | None, max_tokens: int) -> None:
    layer = nn.Linear(1, 1, bias is not None, device="meta", dtype=weight.dtype)
    layer.weight = nn.Parameter(weight.data, requires_grad=False)
    warm_up(layer.requires_grad_(False), max_tokens)


def _scaled(
    a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor, bias: Tensor | None, dtype: Any
) -> Tensor:
    return scaled_matmul(a, b, a_scales, b_scales, bias=bias, out_dtype=dtype)


DENSE = Gemm(_dense, _warm_up_dense)
SCALED = Gemm(_scaled, warm_up_scaled_matmul)


def apply_dense(
    multiply: Multiply, theirs: Multiply, layer: nn.Module, x: Any, bias: Tensor | None = None
) -> Tensor:
    """A method's `apply`, which in both servers takes the layer."""
    return multiply(x, layer.weight, bias) if _suits(layer, x) else theirs(layer, x, bias)


def apply_dense_into(
    theirs: Multiply, layer: nn.Module, x: Any, output: Tensor, bias: Tensor | None = None
) -> Tensor:
    """The same bits, in the caller's storage."""
    if not _suits(layer, x):
        return theirs(layer, x, output, bias)
    if bias is None and output.is_contiguous():
        return matmul(x, layer.weight.data.T, out=output)
    return output.copy_(_dense(x, layer.weight, bias))


def _suits(layer: nn.Module, x: Any) -> bool:
    """Other inputs, as under autocast, stay the server's."""
    return isinstance(x, Tensor) and x.dtype == layer.weight.dtype in SIXTEEN_BIT_FORMATS


def by_rows(
    multiply: Multiply,
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    dtype: torch.dtype,
    bias: Tensor | None,
) -> Tensor:
    """FP8 `a @ b`, with one scale for an operand or one for each token or feature, in any shape."""
    return multiply(a, b.data, a_scales.reshape(-1, 1), b_scales.reshape(1, -1), bias, dtype)


def by_blocks(
    multiply: Multiply,
    a: Tensor,
    weight: Tensor,
    a_scales: Tensor,
    weight_scales: Tensor,
    dtype: torch.dtype,
) -> Tensor:
    """FP8 `a @ weight.T`, with a scale for each 1 × 128 of `a` and 128 × 128 of `weight`."""
    return multiply(a, weight.T, a_scales, weight_scales.T, None, dtype)
