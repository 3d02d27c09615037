"""Readies a model's kernels before its first call."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tilewise._core import InputError
from tilewise._torch import runtime
from tilewise._torch.call import checked_call
from tilewise._torch.launch import make_plan
from tilewise._torch.modules import SIXTEEN_BIT_TYPES, is_sharded, swappable_layers
from tilewise._torch.operators import MATMUL, linear_call, scaled_call


class _Layer(NamedTuple):
    """All that a linear layer's kernels depend on."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    gpu: int
    has_bias: bool
    is_trained: bool
    is_cast: bool


def warm_up(model: nn.Module, max_tokens: int) -> None:
    """Compiles and loads every kernel that the linear layers can need for up to so many rows.

    It covers the layers that `swap_linear` takes, under the current settings and autocast, and
    their backward pass if any parameter needs a gradient. It runs no layer, and keeps no memory.
    """
    if operator.index(max_tokens) < 1:
        raise InputError(f"tilewise.warm_up: max_tokens is {max_tokens}; expected 1 or more")
    goes_backward = any(parameter.requires_grad for parameter in model.parameters())
    for layer in {_described(layer) for layer in swappable_layers(model)}:
        if layer.dtype not in SIXTEEN_BIT_TYPES:
            continue
        if goes_backward and layer.has_bias:
            # The bias's gradient takes ones, and PyTorch's kernel for those loads at its first use.
            with torch.cuda.device(layer.gpu):
                torch.ones(2, dtype=layer.dtype, device=runtime.DEVICE_TYPE)
        for tokens in _telling_counts(max_tokens):
            for size, arguments in _gemms(layer, tokens, goes_backward):
                warm_up_call(arguments, layer.gpu, max_tokens if tokens > 1 else 1, size)


def warm_up_scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype,
    max_tokens: int,
) -> None:
    """Likewise for calls like this one, whose `a` is a matrix of several rows."""

    def meta(x: Tensor) -> Tensor:
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")

    def with_rows(x: Tensor, rows: int) -> Tensor:
        return meta(x).new_empty(rows, *x.shape[1:]) if x.numel() > 1 else meta(x)

    bias = None if bias is None else meta(bias)
    for tokens in _telling_counts(max_tokens):
        operands = with_rows(a, tokens), meta(b), with_rows(a_scales, tokens), meta(b_scales)
        arguments = scaled_call(*operands, bias, out_dtype, False)
        warm_up_call(arguments, a.get_device(), max_tokens if tokens > 1 else 1)


def warm_up_call(
    arguments: tuple[Any, ...], gpu: int, most: int, size: str = "m", is_chained: bool = False
) -> None:
    """Readies the call that `run` would make of these, with that size at any value up to `most`."""
    call = checked_call(*arguments)
    if gemm := make_plan(call, call.new_result(), gpu).gemm:
        gemm.warm_up(size, most, is_chained)


def _telling_counts(max_tokens: int) -> set[int]:
    """A single row has a layout of its own, and many unaligned ones are aligned by a copy."""
    return {1, min(2, max_tokens), max_tokens}


def _described(layer: nn.Linear) -> _Layer:
    weight, has_bias = layer.weight, layer.bias is not None
    # FSDP gathers the whole weight for a call, and tensor parallelism multiplies a shard.
    # The kernel then adds the bias only if that is sharded alike.
    if is_sharded(weight) and "_is_fsdp_managed_module" not in vars(layer):
        has_bias = getattr(layer.bias, "placements", None) == weight.placements
        weight = weight.to_local()
    is_cast = torch.is_autocast_enabled(runtime.DEVICE_TYPE)
    dtype = torch.get_autocast_dtype(runtime.DEVICE_TYPE) if is_cast else weight.dtype
    gpu = weight.get_device() if weight.is_cuda else runtime.current_gpu()
    is_trained = layer.weight.requires_grad
    return _Layer(weight.shape, weight.stride(), dtype, gpu, has_bias, is_trained, is_cast)


def _gemms(layer: _Layer, tokens: int, goes_backward: bool) -> Iterator[tuple[str, Any]]:
    """The layer's calls on meta tensors, each with the size that counts its tokens."""
    n, k = layer.shape
    weight = torch.empty_strided(layer.shape, layer.strides, dtype=layer.dtype, device="meta")
    x, bias = weight.new_empty(tokens, k), weight.new_empty(n) if layer.has_bias else None
    yield "m", linear_call(x, weight, bias, None, None, False)
    # The gradient of a sum is one value, broadcast.
    grads = weight.new_empty(tokens, n), weight.new_empty(()).expand(tokens, n)
    forms = [MATMUL, MATMUL._replace(out_dtype=torch.float32)] if layer.is_cast else [MATMUL]
    for form, grad in itertools.product(forms, grads):
        if goes_backward:
            yield "m", (form, grad, weight)
        if layer.is_trained:
            yield "k", (form, grad.mT, x)
        if goes_backward and layer.has_bias:
            yield "k", (form, weight.new_empty(tokens), grad)
