"""Scales as checkpoints have them, brought to the shapes and the type that packing takes."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.quantized.forms import E4M3, FIXED_GROUPS, Form

_BLOCK_SIZES = (128, 32, 1)


def as_float32(format: str, scales: Tensor) -> Tensor:
    if scales.dtype == torch.uint8 and format in FIXED_GROUPS:
        scales = scales.view(E4M3 if format == "nvfp4" else torch.float8_e8m0fnu)
    if not scales.is_floating_point():
        raise InputError(f"the scales of {format} are {scales.dtype}; expected floats")
    return scales.float()


def with_axes(name: str, scales: Tensor, shape: tuple[int, ...]) -> Tensor:
    """With as many axes as the weight, and its experts. The axes that it lacks are the last."""
    *experts, _, _ = shape
    padded = scales.reshape(*scales.shape, *[1] * (len(shape) - scales.dim()))
    if padded.dim() != len(shape) or (experts and len(padded) not in (1, *experts)):
        raise InputError(f"{name} have the shape {list(scales.shape)}, but the codes {list(shape)}")
    return padded.expand(*experts, -1, -1)


def _extent(size: int, count: int) -> int | None:
    """What each of so many scales covers, if the last may cover less. 0 is all."""
    if count == 1:
        return 0
    powers = (1 << log for log in range(size.bit_length()))
    return next((power for power in powers if -(-size // power) == count), None)


def _repeated(scales: Tensor, axis: int, covered: int, wanted: int, size: int) -> Tensor:
    if covered == wanted:
        return scales
    return scales.repeat_interleave((covered or size) // wanted, axis).narrow(
        axis, 0, -(-size // wanted)
    )


def fitted(form: Form, scales: Tensor) -> tuple[Form, Tensor]:
    """Tells the group size from the scales. Blocks that no kernel has become smaller ones."""
    *_, n, k = form.shape
    given = list(scales.shape)
    scales = with_axes("the scales", as_float32(form.format, scales), form.shape)
    rows, depth = _extent(n, scales.shape[-2]), _extent(k, scales.shape[-1])
    if form.format != "fp8":
        depth = FIXED_GROUPS.get(form.format, depth)
        groups = 1 if not depth else k / depth
        if depth is None or scales.shape[-2:] != (n, groups):
            raise InputError(
                f"the scales have the shape {given}, but the codes {list(form.shape)}; expected "
                f"{n} rows, and a scale for each {FIXED_GROUPS.get(form.format, 'group of 2^i')} "
                "codes of a row"
            )
        return replace(form, group_size=depth), scales
    if rows is None or depth is None or 0 < depth < 32:
        raise InputError(
            f"the scales have the shape {given}, but the codes {list(form.shape)}; expected one "
            "scale, one for each row, or blocks of powers of two with at least 32 columns"
        )
    block_rows, group = 1, math.gcd(depth, k, 1024) if depth else 0
    if depth and not form.is_packed:
        block_rows = next(size for size in _BLOCK_SIZES if rows % size == 0)
        group = next(size for size in _BLOCK_SIZES if depth % size == 0)
    elif 0 < group < 32:
        raise InputError(f"k is {k}; with blocks of scales, expected a multiple of 32")
    if rows == 0:
        scales = scales.expand(*scales.shape[:-2], -(-n // block_rows), -1)
    else:
        scales = _repeated(scales, -2, rows, block_rows, n)
    return replace(form, group_size=group, block_rows=block_rows), _repeated(
        scales, -1, depth, group, k
    )


def for_each_row(form: Form, column_scales: Tensor) -> Tensor:
    scales = with_axes("column_scales", as_float32("a column", column_scales), form.shape)
    if scales.shape[-2:] not in ((1, 1), (form.shape[-2], 1)):
        raise InputError(
            f"column_scales have the shape {list(column_scales.shape)}; expected "
            f"{list(form.shape[:-1])}, or one for each matrix"
        )
    return scales[..., 0].expand(form.shape[:-1])
