"""RMSNorm and LayerNorm, with a residual added first and a cast to FP8 after."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.fused import (
    is_for_operator,
    reject,
    require_one_device,
    require_shape,
    widened,
)
from tilewise._torch.observers import has_default_device, is_unobserved, without_mode
from tilewise._torch.operators import define, ops
from tilewise._torch.quantized import activations
from tilewise._torch.quantized.activations import CAST_SCHEMA, Cast, CastOptions, Scaling

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SCHEMA = (
    "Tensor x, Tensor? weight, Tensor? bias, Tensor? residual, float eps, float weight_offset, "
    "bool centred"
)


def normalised(x: Tensor, weight: Tensor | None, eps: float, weight_offset: float) -> Tensor:
    """RMSNorm in the type of `x`."""
    x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
    return x if weight is None else x * (weight.to(x.dtype) + weight_offset)


def reference(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    weight_offset: float,
    centred: bool,
) -> list[Tensor]:
    """The result, and then the sum if there is a residual."""
    function = "layer_norm" if centred else "rms_norm"
    if x.dim() == 0 or not x.is_floating_point():
        reject(function, f"x is {x.dtype} of the shape {list(x.shape)}; expected rows of floats")
    require_shape(function, "weight", weight, x.shape[-1])
    require_shape(function, "bias", bias, x.shape[-1])
    require_shape(function, "residual", residual, *x.shape)
    require_one_device(function, x, weight=weight, bias=bias, residual=residual)
    if residual is not None and residual.dtype != x.dtype:
        reject(function, f"residual is {residual.dtype}; expected {x.dtype}, as x is")

    total = x if residual is None else x + residual
    wide = widened(total)
    y = normalised(
        wide - wide.mean(-1, keepdim=True) if centred else wide, weight, eps, weight_offset
    )
    y = (y if bias is None else y + bias).to(x.dtype).contiguous()
    return [y] if residual is None else [y, total.contiguous()]


def _run(x: Tensor, *others: Any) -> list[Tensor]:
    results = _core.norm(x, *others)
    if results is None and x.is_cuda and not x.is_contiguous():
        results = _core.norm(x.contiguous(), *others)
    return reference(x, *others) if results is None else results


def _norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    eps: float,
    weight_offset: float,
    centred: bool,
) -> Tensor | tuple[Tensor, Tensor]:
    arguments = x, weight, bias, residual, eps, weight_offset, centred
    if has_default_device():
        return without_mode(_norm, *arguments)
    if is_unobserved(x, x, weight, bias, residual):
        results = _run(*arguments)
    elif is_for_operator(x, weight, bias, residual):
        results = ops.norm(*arguments)
    else:
        results = reference(*arguments)
    return results[0] if residual is None else (results[0], results[1])


def _run_with_cast(arguments: tuple[Any, ...], cast: Cast) -> list[Tensor]:
    """The codes, the scales, and then the sum if there is a residual."""
    x = arguments[0]
    if x.is_cuda and runtime.current_gpu() == x.get_device() and not cast.needs_all_rows:
        results, target = activations.new_target(x, cast)
        if (sums := _core.norm(*arguments, target)) is not None:
            return [*results, *sums]
    y, *sums = _run(*arguments)
    return [*activations.run_cast(y, cast), *sums]


def _norm_to_fp8(arguments: tuple[Any, ...], scaling: Scaling | None, options: CastOptions) -> Any:
    if has_default_device():
        return without_mode(_norm_to_fp8, arguments, scaling, options)
    x, weight, bias, residual, _, _, centred = arguments
    if scaling is None:
        raise TypeError(f"unexpected keyword argument {next(iter(options))!r}, without quantize")
    cast = Cast(scaling, **options)
    is_direct = is_unobserved(x, x, weight, bias, residual)
    activations.check_cast("layer_norm" if centred else "rms_norm", x, cast)
    if is_direct:
        codes, scales, *sums = _run_with_cast(arguments, cast)
    elif is_for_operator(x, weight, bias, residual):
        codes, scales, *sums = ops.norm_to_fp8(*arguments, *cast)
    else:
        y, *sums = reference(*arguments)
        codes, scales = activations.cast_to_fp8(y, cast)
    return ((codes, scales), sums[0]) if sums else (codes, scales)


@overload
def rms_norm(
    x: Tensor,
    weight: Tensor | None = ...,
    *,
    eps: float = ...,
    residual: None = ...,
    weight_offset: float = ...,
) -> Tensor: ...
@overload
def rms_norm(
    x: Tensor,
    weight: Tensor | None = ...,
    *,
    eps: float = ...,
    residual: Tensor,
    weight_offset: float = ...,
) -> tuple[Tensor, Tensor]: ...
@overload
def rms_norm(
    x: Tensor,
    weight: Tensor | None = ...,
    *,
    eps: float = ...,
    residual: Tensor | None = ...,
    weight_offset: float = ...,
    quantize: Scaling | None,
    **options: Unpack[CastOptions],
) -> Any: ...
def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    *,
    eps: float = 1e-6,
    residual: Tensor | None = None,
    weight_offset: float = 0.0,
    quantize: Scaling | None = None,
    **options: Unpack[CastOptions],
) -> Any:
    """Divides each row by its root mean square, and multiplies it by `weight_offset + weight`.

    It works in float32 and rounds once. With a residual, it normalises `x + residual`, and returns
    that sum too. With `quantize`, the result is `quantize_fp8(result, quantize, **options)`.
    """
    if quantize is not None or options:
        arguments = x, weight, None, residual, eps, weight_offset, False
        return _norm_to_fp8(arguments, quantize, options)
    return _norm(x, weight, None, residual, eps, weight_offset, False)


@overload
def layer_norm(
    x: Tensor,
    weight: Tensor | None = ...,
    bias: Tensor | None = ...,
    *,
    eps: float = ...,
    residual: None = ...,
) -> Tensor: ...
@overload
def layer_norm(
    x: Tensor,
    weight: Tensor | None = ...,
    bias: Tensor | None = ...,
    *,
    eps: float = ...,
    residual: Tensor,
) -> tuple[Tensor, Tensor]: ...
@overload
def layer_norm(
    x: Tensor,
    weight: Tensor | None = ...,
    bias: Tensor | None = ...,
    *,
    eps: float = ...,
    residual: Tensor | None = ...,
    quantize: Scaling | None,
    **options: Unpack[CastOptions],
) -> Any: ...
def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
    residual: Tensor | None = None,
    quantize: Scaling | None = None,
    **options: Unpack[CastOptions],
) -> Any:
    """As `F.layer_norm` over the last axis. A residual and `quantize` are as in `rms_norm`."""
    if quantize is not None or options:
        return _norm_to_fp8((x, weight, bias, residual, eps, 0.0, True), quantize, options)
    return _norm(x, weight, bias, residual, eps, 0.0, True)


def _with_cast_operator(*given: Any) -> list[Tensor]:
    arguments, cast = given[:7], Cast(*given[7:])
    activations.check_cast("norm_to_fp8", arguments[0], cast)
    codes, scales, *sums = _run_with_cast(arguments, cast)
    return activations.unaliased((codes, scales), cast) + sums


def _with_cast_fake(*given: Any) -> list[Tensor]:
    y, *sums = reference(*given[:7])
    return [*activations.empty_results(y, Cast(*given[7:])), *sums]


define(f"norm({_SCHEMA}) -> Tensor[]", _run, reference, torch.Tag.flexible_layout)
define(
    f"norm_to_fp8({_SCHEMA}, {CAST_SCHEMA}) -> Tensor[]",
    _with_cast_operator,
    _with_cast_fake,
    torch.Tag.flexible_layout,
)
