"""RMSNorm and LayerNorm, with a residual added first."""

from __future__ import annotations

from typing import Any, overload

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch.fused import (
    is_for_operator,
    reject,
    require_one_device,
    require_shape,
    widened,
)
from tilewise._torch.observers import has_default_device, is_unobserved, without_mode
from tilewise._torch.operators import define, ops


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
def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    *,
    eps: float = 1e-6,
    residual: Tensor | None = None,
    weight_offset: float = 0.0,
) -> Tensor | tuple[Tensor, Tensor]:
    """Divides each row by its root mean square, and multiplies it by `weight_offset + weight`.

    It works in float32 and rounds once. With a residual, it normalises `x + residual`, and returns
    that sum too.
    """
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
def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
    residual: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """As `F.layer_norm` over the last axis. A residual is as in `rms_norm`."""
    return _norm(x, weight, bias, residual, eps, 0.0, True)


define(
    "norm(Tensor x, Tensor? weight, Tensor? bias, Tensor? residual, float eps, "
    "float weight_offset, bool centred) -> Tensor[]",
    _run,
    reference,
    torch.Tag.flexible_layout,
)
