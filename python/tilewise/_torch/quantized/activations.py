"""Casting activations to FP8."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import pad

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.fused import reject
from tilewise._torch.observers import DISPATCHER, has_default_device, observer_of, without_mode
from tilewise._torch.operators import define, ops
from tilewise._torch.quantized.forms import E4M3

Scaling = Literal["block", "row", "tensor"]
Fp8 = tuple[Tensor, Tensor]

# How an operator takes a `Cast`.
CAST_SCHEMA = "str scaling, int block_size, bool power_of_two, Tensor? scale"

_LARGEST = torch.finfo(E4M3).max
_LEAST_MAGNITUDE = 1e-4
_FRACTION = (1 << 23) - 1


class CastOptions(TypedDict, total=False):
    """As `quantize_fp8` has them."""

    block_size: int
    power_of_two: bool
    scale: Tensor | None


class Cast(NamedTuple):
    scaling: str = "block"
    block_size: int = 128
    power_of_two: bool = False
    scale: Tensor | None = None

    @property
    def needs_all_rows(self) -> bool:
        return self.scaling == "tensor" and self.scale is None


def check_cast(function: str, x: Tensor, cast: Cast) -> None:
    scaling, block_size, power_of_two, scale = cast
    if x.dim() == 0 or not x.is_floating_point() or x.element_size() == 1:
        reject(function, f"x is {x.dtype} of the shape {list(x.shape)}; expected rows of floats")
    if scaling not in ("block", "row", "tensor"):
        reject(function, f"the scaling is {scaling!r}; expected 'block', 'row' or 'tensor'")
    if block_size not in (128, 32):
        reject(function, f"block_size is {block_size}; expected 128 or 32")
    if scale is None:
        return
    if scaling != "tensor" or power_of_two:
        reject(function, "a given scale is a whole tensor's, and isn't rounded to a power of two")
    if (
        not isinstance(scale, Tensor)
        or scale.numel() != 1
        or (scale.dtype, scale.device) != (torch.float32, x.device)
    ):
        reject(function, f"the scale must be a tensor of one float32, on {x.device}")


def _strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def _layouts(shape: tuple[int, ...], scaling: str, block_size: int) -> tuple[tuple[int, ...], ...]:
    """The codes' shape and strides, and the scales'. Blocks' lie column after column."""
    shape = tuple(shape)
    outer = (1,) * (len(shape) - 1) if scaling == "tensor" else shape[:-1]
    if scaling != "block":
        return shape, _strides(shape), (*outer, 1), _strides((*outer, 1))
    blocks = (shape[-1] + block_size - 1) // block_size
    return shape, _strides(shape), (*outer, blocks), (*_strides(outer), math.prod(outer))


_known_layouts = lru_cache(4096)(_layouts)


def empty_results(x: Tensor, cast: Cast) -> Fp8:
    shape, strides, *of_scales = _layouts(x.shape, cast.scaling, cast.block_size)
    return (
        x.new_empty_strided(shape, strides, dtype=E4M3),
        x.new_empty_strided(*of_scales, dtype=torch.float32),
    )


def new_target(x: Tensor, cast: Cast) -> tuple[Fp8, tuple[Any, ...]]:
    """The results on the current GPU, and how the C++ library is told of them."""
    scaling, block_size, power_of_two, scale = cast
    shape, strides, scales_shape, scales_strides = _known_layouts(x.shape, scaling, block_size)
    codes = runtime.empty_on_current_gpu(shape, strides, E4M3)
    if scale is None:
        scales = runtime.empty_on_current_gpu(scales_shape, scales_strides, torch.float32)
    else:
        scales = scale.detach().view(scales_shape)
    addresses = codes.data_ptr(), scales.data_ptr()
    return (codes, scales), (*addresses, scaling, block_size, bool(power_of_two), scale is not None)


def spread(scales: Tensor, width: int) -> Tensor:
    """So that they broadcast over rows of that width."""
    if scales.shape[-1] <= 1:
        return scales
    block_size = 128 if scales.shape[-1] == (width + 127) // 128 else 32
    return scales.repeat_interleave(block_size, -1)[..., :width]


def reference(x: Tensor, cast: Cast) -> Fp8:
    """Each step rounds as the kernels' does, for the same bits."""
    codes, scales = empty_results(x, cast)
    values, width = x.detach().float(), x.shape[-1]
    if cast.scale is not None:
        scales.copy_(cast.scale.detach().reshape(()))
    else:
        sizes = values.abs().nan_to_num(0, math.inf)
        if cast.scaling == "block":
            sizes = pad(sizes, (0, -width % cast.block_size))
            sizes = sizes.unflatten(-1, (scales.shape[-1], cast.block_size))
        elif cast.scaling == "tensor":
            sizes = sizes.flatten()
        largest = pad(sizes, (0, 1), value=_LEAST_MAGNITUDE).amax(-1)
        found = largest.reshape(scales.shape) * (1 / _LARGEST)
        if cast.power_of_two:
            found = ((found.view(torch.int32) + _FRACTION) & ~_FRACTION).view(torch.float32)
        scales.copy_(found)
    inverses = spread(scales.reciprocal(), width)
    return codes.copy_((values * inverses).clamp(-_LARGEST, _LARGEST)), scales


def run_cast(x: Tensor, cast: Cast) -> Fp8:
    """`cast` must have been checked."""
    if x.is_cuda and runtime.current_gpu() != x.get_device():
        with torch.cuda.device(x.device):
            return run_cast(x, cast)
    if x.is_cuda and x.element_size() == 2:
        results, target = new_target(x, cast)
        if _core.cast_to_fp8(x, target) or (
            x.shape[-1] % 8 == 0
            and _core.cast_to_fp8(x.clone(memory_format=torch.contiguous_format), target)
        ):
            return results
    return reference(x, cast)


def quantize_fp8(
    x: Tensor,
    scaling: Scaling = "block",
    *,
    block_size: int = 128,
    power_of_two: bool = False,
    scale: Tensor | None = None,
) -> Fp8:
    """E4M3 codes of the shape of `x`, and the float32 scales that they are to be multiplied by.

    A scale takes the largest magnitude of its block, row or tensor to 448. There is no gradient.

    Args:
        scaling: The scales are (..., ⌈k / block_size⌉), (..., 1), or one value.
        block_size: 128 or 32.
        power_of_two: Rounds each scale up to one.
        scale: The tensor's scale, if it is known. Values beyond 448 times it saturate.
    """
    return cast_to_fp8(x, Cast(scaling, block_size, power_of_two, scale))


def cast_to_fp8(x: Tensor, cast: Cast) -> Fp8:
    if has_default_device():
        codes, scales = without_mode(cast_to_fp8, x, cast)
        return codes, scales
    observer = observer_of(x, x)
    check_cast("quantize_fp8", x, cast)
    if observer != DISPATCHER:
        return run_cast(x, cast)
    codes, scales = ops.quantize_fp8(x.detach(), *cast)
    return codes, scales


def unaliased(results: Fp8, cast: Cast) -> list[Tensor]:
    """An operator's result may not be a view of its argument."""
    codes, scales = results
    return [codes, scales if cast.scale is None else scales.clone()]


def _operator(x: Tensor, *settings: Any) -> list[Tensor]:
    cast = Cast(*settings)
    check_cast("quantize_fp8", x, cast)
    return unaliased(run_cast(x, cast), cast)


define(
    f"quantize_fp8(Tensor x, {CAST_SCHEMA}) -> Tensor[]",
    _operator,
    lambda x, *settings: list(empty_results(x, Cast(*settings))),
    torch.Tag.flexible_layout,
)
