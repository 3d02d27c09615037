"""The public functions. Each skips the dispatcher unless something there has to see the call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.activations import Activation as Activation
from tilewise._torch.call import checked_call
from tilewise._torch.derivatives import record
from tilewise._torch.launch import run
from tilewise._torch.observers import (
    AUTOGRAD,
    DISPATCHER,
    NOBODY,
    has_default_device,
    is_unobserved,
    observer_of,
    require_tensors,
    without_mode,
)
from tilewise._torch.operators import MATMUL, grouped_call, linear_call, ops, scaled_call
from tilewise._torch.training import record_linear

_AUTOCAST_TYPES = (torch.float32, torch.bfloat16, torch.float16)


def number(value: Any) -> Any:
    """A tensor given for a number may change later, so no plan may remember it."""
    return value.item() if isinstance(value, Tensor) else value


def _autocast(*tensors: Any) -> Sequence[Any]:
    if not torch.is_autocast_enabled(runtime.DEVICE_TYPE):
        return tensors
    dtype = torch.get_autocast_dtype(runtime.DEVICE_TYPE)
    return [_cast(t, dtype) if isinstance(t, Tensor) else t for t in tensors]


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype == dtype or tensor.dtype not in _AUTOCAST_TYPES:
        return tensor
    if observer_of(tensor, tensor) != DISPATCHER and runtime.has_cached_cast(tensor):
        return runtime.cached_cast(tensor)
    return tensor.to(dtype)


def matmul(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.matmul`, with its vectors, batches and broadcasting. An empty `out` is resized."""
    if has_default_device():
        return without_mode(matmul, a, b, out=out)
    if out is not None:
        return _matmul_into(a, b, out)
    if _is_any_autocast_enabled():
        a, b = _autocast(a, b)
    observer = observer_of(a, b)
    if observer != DISPATCHER and (product := _core.matmul_product(a, b)):
        if observer == AUTOGRAD:
            record["matmul"](a, b, (product.result,))
        return product.launch()
    return run(MATMUL, a, b) if observer == NOBODY else ops.matmul(a, b)


def _matmul_into(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    if is_unobserved(a, b, out) and out.numel():
        memory = out.untyped_storage()
        if memory is not a.untyped_storage() and memory is not b.untyped_storage():
            run(MATMUL, a, b, out=out)
            torch.autograd.graph.increment_version(out)
            return out
    if torch.is_grad_enabled() and any(x.requires_grad for x in (a, b, out)):
        raise _core.InputError(
            "tilewise.matmul: out= doesn't support automatic differentiation, but one of the "
            "arguments requires grad"
        )
    result = ops.matmul(a, b)
    is_alike = out.dtype == result.dtype and out.device == result.device
    if is_alike and out.numel() == 0 and out.shape != result.shape:
        out.resize_(result.shape)
    if not is_alike or out.shape != result.shape:
        torch.compiler.disable(checked_call)(MATMUL, a, b, out=out)  # It says what is wrong.
    return out.copy_(result)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Activation | None = None,
    residual: Tensor | None = None,
    constant_weight: bool = False,
) -> Tensor:
    """`activation(x @ weight.T + bias) + residual`, in one kernel.

    Args:
        activation: "gelu" is the tanh form. "swiglu" takes the gate's weights followed by the up
            projection's, and gives half as many features.
        constant_weight: Promises that no work that is still queued or running writes `weight`.
            The kernel then starts to load it before the previous kernel has ended.
    """
    if has_default_device():
        return without_mode(
            linear,
            x,
            weight,
            bias,
            activation=activation,
            residual=residual,
            constant_weight=constant_weight,
        )
    return run_linear(x, weight, bias, residual, activation, bool(constant_weight))


def run_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: Activation | None,
    constant_weight: bool,
) -> Tensor:
    given = x, weight, bias
    if _is_any_autocast_enabled():
        x, weight, bias = _autocast(x, weight, bias)
        constant_weight = constant_weight and weight is given[1]
        if isinstance(residual, Tensor) and residual.dtype != x.dtype:
            return residual + run_linear(x, weight, bias, None, activation, False)
    observer = observer_of(x, weight, bias, residual)
    if observer != DISPATCHER and activation is None and residual is None:
        product = _core.linear_product(x, weight, bias, constant_weight)
        if product is None and observer == AUTOGRAD and _is_scattered(x):
            x = x.contiguous()
            product = _core.linear_product(x, weight, bias, constant_weight)
        if product is not None:
            # A checkpoint stops recomputing once all is saved, and so may never launch this.
            if observer == AUTOGRAD:
                record_linear(*given, (product, x, weight))
            return product.launch()
    if observer == NOBODY:
        return run(*linear_call(x, weight, bias, residual, activation, constant_weight))
    if is_dynamo_compiling() and x.dim() > 2 and residual is None:
        # As a matrix, Inductor can give it no layout that we would have to copy.
        result = ops.linear(x.flatten(0, -2), weight, bias, None, activation, constant_weight)
        return result.view(*x.shape[:-1], result.shape[-1])
    return ops.linear(x, weight, bias, residual, activation, constant_weight)


def _is_scattered(x: Tensor) -> bool:
    """Such rows are copied once, for both the forward and the backward pass."""
    return x.layout == torch.strided and x.element_size() == 2 and not x.is_contiguous()


def scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    *,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    fast_accumulation: bool = False,
) -> Tensor:
    """Multiplies FP8 `a` (..., m, k) and `b` (..., k, n), each times its float32 scales.

    The scales are single values; or (m, 1) and (1, n); or, for blocks, (m, ⌈k/128⌉) and
    (⌈k/128⌉, ⌈n/128⌉). `b` is copied unless k is its contiguous dimension, as in `weight.T`. The
    result is bfloat16 by default.
    """
    arguments = (a, b, a_scales, b_scales, bias, out_dtype, fast_accumulation)
    if is_unobserved(a, b, a_scales, b_scales, bias):
        return run(*scaled_call(*arguments))
    return ops.scaled_matmul(*arguments)


def grouped_matmul(
    a: Tensor,
    b: Tensor,
    group_rows: Tensor,
    *,
    a_scales: Tensor | None = None,
    b_scales: Tensor | None = None,
    alignment: int = 128,
    expected_m: int = 0,
) -> Tensor:
    """Multiplies each row of `a` by its own group's matrix in `b` (groups, k, n).

    If `a` is (m, k), `group_rows` holds each row's group, or -1 for padding, and each group starts
    at a multiple of `alignment`: see `pad_groups`. If `a` is (groups, m, k), it holds each group's
    count of real rows, and `expected_m` may say what is usual. It is int32, and on the GPU.

    Padding rows of the result are zeros, and rows past a group's count are undefined. FP8 takes
    scales as in `scaled_matmul`.
    """
    if not isinstance(group_rows, Tensor):
        require_tensors(group_rows)
    if _is_any_autocast_enabled():
        a, b = _autocast(a, b)
    arguments = (a, b, group_rows, a_scales, b_scales, number(alignment), number(expected_m))
    if is_unobserved(a, b, group_rows, a_scales, b_scales):
        return run(*grouped_call(*arguments))
    return ops.grouped_matmul(*arguments)


def pad_groups(rows: Sequence[int] | Tensor, alignment: int = 128) -> tuple[list[int], Tensor]:
    """Lays out groups with these counts of real rows for `grouped_matmul`.

    Returns each group's first row, and `group_rows` on the CPU, whose length is m.
    """
    counts = rows.tolist() if isinstance(rows, Tensor) else list(rows)
    first_rows, group_rows = _core.pad_groups(counts, alignment)
    return first_rows, torch.tensor(group_rows, dtype=torch.int32, device="cpu")
