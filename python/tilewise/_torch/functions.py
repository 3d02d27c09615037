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
from tilewise._torch.launch import run, run_quantizing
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
from tilewise._torch.operators import (
    MATMUL,
    detached,
    grouped_call,
    linear_call,
    linear_product,
    ops,
    run_scaled,
)
from tilewise._torch.quantized.linear import quantized_linear
from tilewise._torch.quantized.weight import QuantizedWeight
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
    x: Tensor | tuple[Tensor, Tensor],
    weight: Tensor | QuantizedWeight,
    bias: Tensor | None = None,
    *,
    activation: Activation | None = None,
    residual: Tensor | None = None,
    constant_weight: bool = False,
    read_next: Tensor | QuantizedWeight | None = None,
) -> Tensor:
    """`activation(x @ weight.T + bias) + residual`, in one kernel.

    Args:
        weight: It may be what `quantize` gives. If that multiplies FP8 activations, `x` may be
            their codes and scales.
        activation: "gelu" is the tanh form. "swiglu", "geglu" and "clamped_swiglu" take the gate's
            weights followed by the up projection's, and give half as many features.
        constant_weight: Promises that no work that is still queued or running writes `weight`.
            The kernel then starts to load it before the previous kernel has ended.
        read_next: What the following kernels will read, such as the next layer's weight. Its start
            is brought into L2 as this kernel's loads end. It affects speed only.
    """
    arguments = (x, weight, bias, residual, activation, bool(constant_weight), read_next)
    if has_default_device():
        return without_mode(run_linear, *arguments)
    return run_linear(*arguments)


def run_linear(
    x: Any,
    weight: Any,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: Activation | None,
    constant_weight: bool,
    read_next: Tensor | QuantizedWeight | None = None,
) -> Tensor:
    if read_next is not None:
        read_next = _tensor_to_read(read_next)
    if type(weight) is QuantizedWeight:
        return quantized_linear(x, weight, bias, residual, activation, constant_weight, read_next)
    given = x, weight, bias
    if _is_any_autocast_enabled():
        x, weight, bias = _autocast(x, weight, bias)
        constant_weight = constant_weight and weight is given[1]
        if isinstance(residual, Tensor) and residual.dtype != x.dtype:
            return residual + run_linear(x, weight, bias, None, activation, False, read_next)
    observer = observer_of(x, weight, bias, residual)
    if observer == NOBODY or (observer == AUTOGRAD and activation is None and residual is None):
        product = linear_product(x, weight, bias, residual, activation, constant_weight, read_next)
        if product is None and observer == AUTOGRAD and _is_scattered(x):
            x = x.contiguous()
            product = linear_product(x, weight, bias, None, None, constant_weight, read_next)
        if product is not None:
            # A checkpoint stops recomputing once all is saved, and so may never launch this.
            if observer == AUTOGRAD:
                record_linear(*given, (product, x, weight))
            return product.launch()
    if observer == NOBODY:
        return run(*linear_call(x, weight, bias, residual, activation, constant_weight, read_next))
    others = (weight, bias, residual, activation, constant_weight, detached(read_next))
    if is_dynamo_compiling() and x.dim() > 2 and residual is None:
        # As a matrix, Inductor can give it no layout that we would have to copy.
        result = ops.linear(x.flatten(0, -2), *others)
        return result.view(*x.shape[:-1], result.shape[-1])
    return ops.linear(x, *others)


def _tensor_to_read(read_next: Tensor | QuantizedWeight) -> Tensor:
    if isinstance(read_next, QuantizedWeight):
        return read_next.codes
    if not isinstance(read_next, Tensor):
        require_tensors(read_next)
    return read_next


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
    activation: Activation | None = None,
    residual: Tensor | None = None,
    constant_b: bool = False,
    read_next: Tensor | QuantizedWeight | None = None,
    quantize: bool = False,
) -> Any:
    """Multiplies FP8 `a` (..., m, k) and `b` (..., k, n), each times its scales.

    The scales are single values; or (m, 1) and (1, n); or, for blocks, (m, ⌈k/depth⌉) and
    (⌈k/depth⌉, ⌈n/columns⌉), with a depth of 128 or 32, and 128, 32 or 1 columns. They are float32,
    bfloat16 or float8_e8m0fnu. `b` is copied unless k is its contiguous dimension, as in
    `weight.T`. The result is bfloat16 by default, and the other options are `linear`'s.

    Args:
        quantize: After a gated activation, returns the result as E4M3 codes and a float32 scale for
            each 1 × 128, which the next GEMM takes as `a` and `a_scales`.
    """
    hint = None if read_next is None else _tensor_to_read(read_next)
    others = (out_dtype, fast_accumulation, residual, activation, bool(constant_b), hint)
    return run_scaled(a, b, a_scales, b_scales, bias, *others, quantize=quantize)


def grouped_matmul(
    a: Tensor,
    b: Tensor,
    group_rows: Tensor | None = None,
    *,
    offsets: Tensor | None = None,
    a_scales: Tensor | None = None,
    b_scales: Tensor | None = None,
    alignment: int = 128,
    expected_m: int = 0,
    out_dtype: torch.dtype | None = None,
    activation: Activation | None = None,
    quantize: bool = False,
) -> Any:
    """Multiplies each row of `a` by its own group's matrix in `b` (groups, k, n).

    The groups are given by one of two int32 tensors on the GPU. FP8 operands, `activation` and
    `quantize` are as in `scaled_matmul`.

    Args:
        offsets: Where each group ends, as for `torch._grouped_mm`. `a` is (m, k), and any rows
            after the last group are undefined in the result and in `a`'s gradient. If `b` is
            (k, n), the groups are runs of k, and the result is (groups, m, n).
        group_rows: If `a` is (m, k), each row's group, or -1 for padding, which gives zeros. Each
            group starts at a multiple of `alignment`: see `pad_groups`. If `a` is (groups, m, k),
            each group's count of real rows, past which the result is undefined.
        expected_m: The usual count of real rows, in all with `offsets` and otherwise in each group.
    """
    if (group_rows is None) == (offsets is None):
        raise TypeError("tilewise.grouped_matmul: expected either group_rows or offsets")
    rows = group_rows if offsets is None else offsets
    if not isinstance(rows, Tensor):
        require_tensors(rows)
    if _is_any_autocast_enabled():
        a, b = _autocast(a, b)
    tensors = (a, b, rows, a_scales, b_scales)
    others = (number(alignment), number(expected_m), offsets is not None, out_dtype, activation)
    if is_unobserved(*tensors):
        return (run_quantizing if quantize else run)(*grouped_call(*tensors, *others))
    return (ops.grouped_matmul_to_fp8 if quantize else ops.grouped_matmul)(*tensors, *others)


def pad_groups(rows: Sequence[int] | Tensor, alignment: int = 128) -> tuple[list[int], Tensor]:
    """Lays out groups with these counts of real rows for `grouped_matmul`.

    Returns each group's first row, and `group_rows` on the CPU, whose length is m.
    """
    counts = rows.tolist() if isinstance(rows, Tensor) else list(rows)
    first_rows, group_rows = _core.pad_groups(counts, alignment)
    return first_rows, torch.tensor(group_rows, dtype=torch.int32, device="cpu")
