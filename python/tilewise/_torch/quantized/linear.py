"""The linear layer on a quantised weight."""

from __future__ import annotations

import contextlib
import operator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_any_autocast_enabled
from torch.autograd import forward_ad
from torch.nn import functional

from tilewise._torch import runtime
from tilewise._torch.call import ACTIVATIONS, GATED, PLAIN_TYPES, expands
from tilewise._torch.fused import reject, require_one_device
from tilewise._torch.launch import memory_of
from tilewise._torch.observers import NOBODY, observer_of
from tilewise._torch.operators import define, detached, ops
from tilewise._torch.quantized import activations
from tilewise._torch.quantized.activations import Cast, Fp8
from tilewise._torch.quantized.forms import E4M3
from tilewise._torch.quantized.weight import WEIGHT_SCHEMA, QuantizedWeight


class _Call(NamedTuple):
    """In the operator's order. With `x_scales`, `x` holds FP8 codes."""

    x: Tensor
    x_scales: Tensor | None
    bias: Tensor | None
    residual: Tensor | None
    activation: str | None
    constant_weight: bool
    read_next: Tensor | None


_COUNT = len(_Call._fields)


def quantized_linear(
    x: Tensor | Fp8,
    weight: QuantizedWeight,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    constant_weight: bool = False,
    read_next: Tensor | None = None,
) -> Tensor:
    """`tilewise.linear`. If the weight's activations are FP8, `x` may be codes and their scales."""
    x, scales = x if isinstance(x, tuple) else (x, None)
    if _is_any_autocast_enabled() and torch.is_autocast_enabled(weight.device.type):
        # The weight is packed for one type, so that takes the place of autocast's.
        x = x.to(weight.dtype) if x.dtype in PLAIN_TYPES else x
        bias = None if bias is None else bias.to(weight.dtype)
        if residual is not None and residual.dtype != weight.dtype:
            call = _Call(x, scales, bias, None, activation, constant_weight, read_next)
            return residual + _dispatched(call, weight)
    call = _Call(x, scales, bias, residual, activation, constant_weight, read_next)
    return _dispatched(call, weight)


def _dispatched(call: _Call, weight: QuantizedWeight) -> Tensor:
    x, scales, bias, residual, activation, _, _ = call
    if observer_of(x, weight.codes, scales, bias, residual) == NOBODY:
        return _run(call, weight)
    if forward_ad._current_level >= 0 or _are_functorch_transforms_active():
        return _reference(call, weight)
    call = call._replace(read_next=detached(call.read_next))
    if activation is None or not (
        torch.is_grad_enabled() and (x.requires_grad or (bias is not None and bias.requires_grad))
    ):
        return ops.quantized_linear(*call, *weight.fields())
    # The activation's derivative needs its input, which the fused kernel doesn't keep.
    _result_shape(call, weight.shape, weight.dtype, weight.activations, weight.codes)
    plain = _Call(x, scales, bias, None, None, call.constant_weight, call.read_next)
    return _finished(ops.quantized_linear(*plain, *weight.fields()), call)


def _finished(product: Tensor, call: _Call) -> Tensor:
    result = product if call.activation is None else ACTIVATIONS[call.activation](product)
    return result if call.residual is None else result + call.residual


def _result_shape(
    call: _Call, shape: tuple[int, ...], dtype: torch.dtype, takes: str | None, codes: Tensor
) -> tuple[int, ...]:
    """Checks the call, whose tensors may be fake. The other arguments describe the weight."""
    x, scales, bias, residual, activation, _, _ = call
    if len(shape) != 2:
        reject("linear", f"the weight is {list(shape)}; expected a matrix, such as weight[expert]")
    n, k = shape
    require_one_device("linear", codes, x=x, x_scales=scales, bias=bias, residual=residual)
    if x.layout != torch.strided or x.dim() == 0 or x.shape[-1] != k:
        reject("linear", f"x is {list(x.shape)}, but the weight takes dense rows of {k}")
    if scales is not None and (takes is None or x.dtype != E4M3):
        reject("linear", f"x's scales go with {E4M3} codes, and a weight with activations='fp8'")
    if scales is None and x.dtype != dtype:
        reject("linear", f"x is {x.dtype}, but the weight is for {dtype}; convert one with .to()")
    if activation is not None and activation not in ACTIVATIONS:
        reject("linear", f"the activation is {activation!r}; expected one of {(*ACTIVATIONS,)}")
    if activation in GATED and n % 16 != 0:
        reject("linear", f"{activation} needs [gate | up], each a multiple of 8, but n is {n}")
    result = (*x.shape[:-1], n // 2 if activation in GATED else n)
    for name, added, target in (("bias", bias, (n,)), ("residual", residual, result)):
        if added is not None and (added.dtype != dtype or not expands(added.shape, target)):
            found = f"{added.dtype} of the shape {list(added.shape)}"
            reject("linear", f"the {name} is {found}; expected {dtype} of {list(target)}")
    return result


def _check_scales(x: Tensor, scales: Tensor, weight: QuantizedWeight) -> None:
    depths = (weight.group_size,) if weight.activation_scaling == "block" else (128, 32)
    counts = [1, *(-(-weight.shape[-1] // depth) for depth in depths)]
    if scales.dtype != torch.float32 or not (
        scales.numel() == 1
        or (scales.dim() and scales.shape[:-1] == x.shape[:-1] and scales.shape[-1] in counts)
    ):
        reject(
            "linear",
            f"x's scales are {scales.dtype} of the shape {list(scales.shape)}; expected one "
            f"float32, or {' or '.join(map(str, dict.fromkeys(counts)))} for each row",
        )


def _cast_for(weight: QuantizedWeight) -> Cast:
    return Cast("row") if weight.activation_scaling == "row" else Cast("block", weight.group_size)


def _reference(call: _Call, weight: QuantizedWeight) -> Tensor:
    """In float32, by operators that every transform knows. A gradient passes the cast unchanged."""
    _result_shape(call, weight.shape, weight.dtype, weight.activations, weight.codes)
    x, k = call.x.float(), weight.shape[-1]
    if call.x_scales is not None:
        _check_scales(x, call.x_scales, weight)
        x = x * activations.spread(torch.atleast_1d(call.x_scales), k)
    elif weight.activations is not None:
        codes, scales = activations.reference(x, _cast_for(weight))
        x = codes.float() * activations.spread(scales, k) + (x - x.detach())
    with torch.autocast(x.device.type, enabled=False):
        product = functional.linear(x, weight.dequantize(torch.float32))
    product = product if call.bias is None else product + call.bias
    return _finished(product, call).to(weight.dtype).reshape(*call.x.shape[:-1], -1)


def launch_with_norm(
    norm: tuple[Any, ...], x: Tensor, weight: QuantizedWeight, bias: Any, *options: Any
) -> Tensor | None:
    """None unless a kernel does its half of the norm. The options are `quantized_linear`'s."""
    is_plain = weight.activations is None and len(weight.shape) == 2
    return _launch(_Call(x, None, bias, *options), weight, norm) if is_plain else None


def _launch(call: _Call, weight: QuantizedWeight, norm: Any = None) -> Tensor | None:
    """None if a tensor is wrong, or doesn't lie as the kernels need."""
    x, scales, bias, residual, activation, constant_weight, read_next = call
    ahead = (0, 0)
    if read_next is not None and read_next.device == x.device:
        ahead = memory_of(read_next)
    memory, gpu = weight.memory()
    return weight.core.linear(
        memory, gpu, x, scales, bias, residual, activation or "", constant_weight, ahead, norm
    )


def _run(call: _Call, weight: QuantizedWeight) -> Tensor:
    x, scales, _, _, activation, _, _ = call
    if scales is not None:
        _check_scales(x, scales, weight)
    if (
        (weight.codes.is_cuda or weight.device.type == runtime.DEVICE_TYPE)
        and len(weight.shape) == 2
        and (activation is None or activation in ACTIVATIONS)
        and (scales is None or x.dtype == E4M3)
        and (result := _launch(call, weight)) is not None
    ):
        return result
    return _run_any(call, weight)


def _run_any(call: _Call, weight: QuantizedWeight) -> Tensor:
    """Says what is wrong with a call, or makes the copies that it needs."""
    x, scales, bias, residual, _, _, _ = call
    shape = _result_shape(call, weight.shape, weight.dtype, weight.activations, weight.codes)
    if x.is_meta or 0 in shape:
        return x.new_empty(shape, dtype=weight.dtype)
    if x.device.type != runtime.DEVICE_TYPE:
        return _reference(call, weight)
    if weight.activations is not None and scales is None:
        x, scales = activations.run_cast(x, _cast_for(weight))

    def as_rows(tensor: Tensor) -> Tensor:
        return tensor.resolve_neg().reshape(-1, tensor.shape[-1]).contiguous()

    plain = call._replace(
        x=as_rows(x),
        x_scales=None if scales is None else as_rows(torch.atleast_1d(scales)),
        bias=None if bias is None else as_rows(bias.expand(weight.shape[0]))[0],
        residual=None if residual is None else as_rows(residual.expand(shape)),
    )
    with torch.cuda.device(x.device) if x.is_cuda else contextlib.nullcontext():
        result = _launch(plain, weight)
    if result is None:
        reject("linear", "a tensor has no memory of its own")
    return result.view(shape)


def warm_up_quantized(
    weight: QuantizedWeight,
    has_bias: bool,
    activation: str | None,
    has_residual: bool,
    max_tokens: int,
    is_chained: bool = False,
) -> None:
    """Compiles and loads the kernels of such a layer for up to so many rows, and runs nothing."""
    if operator.index(max_tokens) < 1 or len(weight.shape) != 2:
        reject("warm_up", f"expected a matrix and 1 token or more, not {weight} and {max_tokens}")
    gpu = weight.codes.get_device() if weight.codes.is_cuda else runtime.current_gpu()
    weight.core.warm_up(gpu, has_bias, has_residual, activation or "", max_tokens, is_chained)


def _operator(*arguments: Any) -> Tensor:
    return _run(_Call(*arguments[:_COUNT]), QuantizedWeight(*arguments[_COUNT:]))


def _fake(*arguments: Any) -> Tensor:
    call = _Call(*arguments[:_COUNT])
    _, _, _, takes, shape, dtype, _, codes, _, _ = arguments[_COUNT:]
    return call.x.new_empty(_result_shape(call, shape, dtype, takes, codes), dtype=dtype)


def _keep_weight(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    call = _Call(*inputs[:_COUNT])
    ctx.form = inputs[_COUNT:-3]
    ctx.shapes = [None if each is None else each.shape for each in (call.bias, call.residual)]
    ctx.is_plain = call.activation is None and call.x_scales is None
    ctx.is_linear = call.activation is None
    ctx.save_for_backward(*inputs[-3:])


def _gradients(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    for_x, for_scales, for_bias, for_residual, *others = ctx.needs_input_grad
    if (
        for_scales
        or any(others)
        or (for_x and not ctx.is_plain)
        or (for_bias and not ctx.is_linear)
    ):
        raise RuntimeError("FP8 codes, scales and a fused activation have no gradient; detach them")
    x_grad = None
    if for_x:
        weight = ops.dequantize(grad.dtype, *ctx.form, *ctx.saved_tensors)
        is_ours = grad.device.type == runtime.DEVICE_TYPE
        x_grad = ops.matmul(grad, weight) if is_ours else grad @ weight
    added = zip((for_bias, for_residual), ctx.shapes, strict=True)
    sums = [grad.sum_to_size(shape) if is_needed else None for is_needed, shape in added]
    return x_grad, None, *sums, *[None] * len(others)


define(
    "quantized_linear(Tensor x, Tensor? x_scales, Tensor? bias, Tensor? residual, str? activation, "
    f"bool constant_weight, Tensor? read_next, {WEIGHT_SCHEMA}) -> Tensor",
    _operator,
    _fake,
    torch.Tag.flexible_layout,
)
torch.library.register_autograd(
    "tilewise::quantized_linear", _gradients, setup_context=_keep_weight
)
