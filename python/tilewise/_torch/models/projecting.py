"""One GEMM for linear layers that have the same input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tilewise._torch import runtime
from tilewise._torch.call import ACTIVATIONS
from tilewise._torch.functions import linear
from tilewise._torch.models.merging import merged
from tilewise._torch.modules import SIXTEEN_BIT_TYPES
from tilewise._torch.observers import is_unobserved
from tilewise._torch.operators import define, ops

_hoppers: dict[int, bool] = {}


def _is_hopper(gpu: int) -> bool:
    if gpu not in _hoppers:
        _hoppers[gpu] = runtime.is_hopper(gpu)
    return _hoppers[gpu]


# This is all that `assume_constant_result` does, but calling that would import the compiler.
_is_hopper._dynamo_marked_constant = True  # type: ignore[attr-defined]


def has_kernels(tensor: Tensor) -> bool:
    """Whether our GEMMs are the ones to use. Elsewhere, fused ones are slower than PyTorch's."""
    return (
        tensor.dtype in SIXTEEN_BIT_TYPES
        and (tensor.is_cuda or tensor.device.type == runtime.DEVICE_TYPE)
        and _is_hopper(tensor.device.index)
    )


def project(
    x: Tensor,
    layers: Sequence[nn.Module],
    activation: Any = None,
    residual: Tensor | None = None,
    is_constant: bool = False,
) -> Tensor:
    """`activation(torch.cat([layer(x) for layer in layers], -1)) + residual`."""
    weights = [layer._parameters["weight"] for layer in layers]
    biases = [layer._parameters["bias"] for layer in layers]
    if not has_kernels(x):
        return _in_steps(nn.functional.linear, x, weights, biases, activation, residual)
    if len(layers) == 1 or is_unobserved(x, weights[0]):
        return _joined_linear(x, weights, biases, activation, residual, is_constant)
    return ops.joined_linear(x, weights, biases, activation, residual, is_constant)


def _joined_linear(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Any],
    activation: Any,
    residual: Tensor | None,
    is_constant: bool,
) -> Tensor:
    present = [bias for bias in biases if bias is not None]
    weight = merged(weights)
    bias = merged(present) if len(present) == len(biases) else None
    if (
        weight is None
        or (present and bias is None)
        # The fast kernels can gate only aligned weights.
        or (activation == "swiglu" and (weight.shape[0] % 16 or weight.shape[1] % 8))
    ):
        return _in_steps(linear, x, weights, biases, activation, residual)
    return linear(
        x, weight, bias, activation=activation, residual=residual, constant_weight=is_constant
    )


def _in_steps(
    multiply: Any,
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Any],
    activation: str | None,
    residual: Tensor | None,
) -> Tensor:
    results = [multiply(x, weight, bias) for weight, bias in zip(weights, biases, strict=True)]
    if activation == "swiglu" and len(results) == 2:
        result = nn.functional.silu(results[0]) * results[1]
    else:
        result = results[0] if len(results) == 1 else torch.cat(results, -1)
        result = ACTIVATIONS[activation](result) if activation else result
    return result if residual is None else result + residual


def _new_result(x: Tensor, weights: Sequence[Tensor], _: Any, activation: Any, *__: Any) -> Tensor:
    features = sum(weight.shape[0] for weight in weights)
    return x.new_empty(*x.shape[:-1], features // 2 if activation == "swiglu" else features)


# Where the weights lie is known only when compiled code runs.
define(
    "joined_linear(Tensor x, Tensor[] weights, Tensor?[] biases, str? activation, "
    "Tensor? residual, bool is_constant) -> Tensor",
    lambda *arguments: _joined_linear(*arguments).contiguous(),
    _new_result,
    torch.Tag.flexible_layout,
)
