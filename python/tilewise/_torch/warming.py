"""Readies a model's kernels before its first call."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from tilewise._core import InputError
from tilewise._torch import runtime
from tilewise._torch.call import checked_call
from tilewise._torch.launch import make_plan
from tilewise._torch.modules import SIXTEEN_BIT_TYPES, is_sharded, swappable_layers
from tilewise._torch.operators import linear_call, matmul_call


class _Layer(NamedTuple):
    """All that a linear layer's kernels depend on."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    gpu: int
    has_bias: bool
    is_trained: bool


def warm_up(model: nn.Module, max_tokens: int) -> None:
    """Compiles and loads every kernel that the linear layers can need for up to so many rows.

    It covers the layers that `swap_linear` takes, under the current settings and autocast, and
    their backward pass if any parameter needs a gradient. It runs no layer, and allocates nothing.
    """
    if operator.index(max_tokens) < 1:
        raise InputError(f"tilewise.warm_up: max_tokens is {max_tokens}; expected 1 or more")
    goes_backward = any(parameter.requires_grad for parameter in model.parameters())
    for layer in {_described(layer) for layer in swappable_layers(model)}:
        if layer.dtype not in SIXTEEN_BIT_TYPES:
            continue
        # A single row has a layout of its own, and many unaligned ones are aligned by a copy.
        for tokens in {1, min(2, max_tokens), max_tokens}:
            for size, arguments in _gemms(layer, tokens, goes_backward):
                call = checked_call(*arguments)
                if gemm := make_plan(call, call.new_result(), layer.gpu).gemm:
                    gemm.warm_up(size, max_tokens if tokens > 1 else 1)


def _described(layer: nn.Linear) -> _Layer:
    weight, has_bias = layer.weight, layer.bias is not None
    # FSDP gathers the whole weight for a call, and tensor parallelism multiplies a shard.
    # The kernel then adds the bias only if that is sharded alike.
    if is_sharded(weight) and "_is_fsdp_managed_module" not in vars(layer):
        has_bias = getattr(layer.bias, "placements", None) == weight.placements
        weight = weight.to_local()
    dtype = weight.dtype
    if torch.is_autocast_enabled(runtime.DEVICE_TYPE):
        dtype = torch.get_autocast_dtype(runtime.DEVICE_TYPE)
    gpu = weight.get_device() if weight.is_cuda else runtime.current_gpu()
    return _Layer(weight.shape, weight.stride(), dtype, gpu, has_bias, layer.weight.requires_grad)


def _gemms(layer: _Layer, tokens: int, goes_backward: bool) -> Iterator[tuple[str, Any]]:
    """The layer's calls on meta tensors, each with the size that counts its tokens."""
    n, k = layer.shape
    weight = torch.empty_strided(layer.shape, layer.strides, dtype=layer.dtype, device="meta")
    x, bias = weight.new_empty(tokens, k), weight.new_empty(n) if layer.has_bias else None
    yield "m", linear_call(x, weight, bias, None, None, False)
    # The gradient of a sum is one value, broadcast.
    for grad in (weight.new_empty(tokens, n), weight.new_empty(()).expand(tokens, n)):
        if goes_backward:
            yield "m", matmul_call(grad, weight)
        if layer.is_trained:
            yield "k", matmul_call(grad.mT, x)
