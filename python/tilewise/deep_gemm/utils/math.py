"""Making FP8 operands. Each step rounds as DeepGEMM's does, for the same bits.

A cast gives E4M3 values and float32 scales, which `use_ue8m0` makes powers of two. Dimensions
before the last two are kept.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from tilewise._core import InputError
from tilewise._torch.quantized.activations import quantize_fp8

__all__ = [
    "align",
    "cast_back_from_fp8",
    "ceil_div",
    "ceil_to_ue8m0",
    "pack_ue8m0_to_int",
    "per_block_cast_to_fp8",
    "per_channel_cast_to_fp8",
    "per_custom_dims_cast_to_fp8",
    "per_token_cast_to_fp8",
    "unpack_ue8m0_from_int",
]

_SMALLEST_MAXIMUM = 1e-4
_FRACTION_BITS = 23
_EXPONENTS_IN_AN_INT = 4


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)


def align(x: int, y: int) -> int:
    return ceil_div(x, y) * y


def ceil_to_ue8m0(x: Tensor) -> Tensor:
    """The next powers of two, from the bits: a logarithm would round some of them down."""
    unit = 1 << _FRACTION_BITS
    bits = x.abs().float().view(torch.int32).clamp(unit, 254 * unit)
    return ((bits + (unit - 1)) & -unit).view(torch.float32)


def pack_ue8m0_to_int(x: Tensor) -> Tensor:
    """The exponents of powers of two, four to an int32."""
    if x.dtype != torch.float32 or x.shape[-1] % _EXPONENTS_IN_AN_INT:
        raise InputError(
            f"the scales are {x.dtype} in rows of {x.shape[-1]}; "
            f"expected torch.float32 in multiples of {_EXPONENTS_IN_AN_INT}"
        )
    packed = (x.view(torch.int32) >> _FRACTION_BITS).to(torch.uint8).contiguous().view(torch.int32)
    if not torch.equal(unpack_ue8m0_from_int(packed), x):
        raise InputError("only scales that are powers of two can be packed; set use_ue8m0")
    return packed


def unpack_ue8m0_from_int(packed_sf: Tensor) -> Tensor:
    return (packed_sf.contiguous().view(torch.uint8).int() << _FRACTION_BITS).view(torch.float32)


def per_token_cast_to_fp8(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = 128, use_packed_ue8m0: bool = False
) -> tuple[Tensor, Tensor]:
    """A scale for each 1 × `gran_k`."""
    if x.is_cuda and x.dtype in (torch.bfloat16, torch.float16) and gran_k in (128, 32):
        values, scales = quantize_fp8(x, block_size=gran_k, power_of_two=bool(use_ue8m0))
        scales = scales.contiguous()
    else:
        rows = _by_blocks(x[..., None, :], 1, gran_k, use_ue8m0)
        values, scales = (each[..., 0, :] for each in rows)
    if use_packed_ue8m0:
        missing = -scales.shape[-1] % _EXPONENTS_IN_AN_INT
        scales = pack_ue8m0_to_int(pad(scales, (0, missing), value=1))
    return values, scales


def per_channel_cast_to_fp8(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = 128
) -> tuple[Tensor, Tensor]:
    """A scale for each `gran_k` × 1."""
    return _by_blocks(x, gran_k, 1, use_ue8m0)


def per_block_cast_to_fp8(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = 128
) -> tuple[Tensor, Tensor]:
    """A scale for each `gran_k` × `gran_k`."""
    return _by_blocks(x, gran_k, gran_k, use_ue8m0)


def per_custom_dims_cast_to_fp8(
    x: Tensor, dims: Sequence[int], use_ue8m0: bool = False
) -> tuple[Tensor, Tensor]:
    """A scale for each index of `dims`."""
    kept = {dim % x.dim() for dim in dims}
    values, scales = _cast(x, [dim for dim in range(x.dim()) if dim not in kept], use_ue8m0)
    return values, scales.squeeze()


def cast_back_from_fp8(
    x_fp8: Tensor, sf: Tensor, gran_k: int = 128, use_packed_ue8m0: bool = False
) -> Tensor:
    """Undoes `per_token_cast_to_fp8`, in float32."""
    scales = unpack_ue8m0_from_int(sf) if use_packed_ue8m0 else sf
    return x_fp8.float() * scales.repeat_interleave(gran_k, -1)[..., : x_fp8.shape[-1]]


def _by_blocks(x: Tensor, height: int, width: int, use_ue8m0: bool) -> tuple[Tensor, Tensor]:
    if x.dim() < 2:
        raise InputError(f"x has the shape {tuple(x.shape)}; expected at least a matrix")
    if min(height, width) < 1:
        raise InputError(f"gran_k is {min(height, width)}; expected 1 or more")
    *batch, rows, columns = x.shape
    padded = pad(x, (0, -columns % width, 0, -rows % height))
    blocks = padded.reshape(*batch, ceil_div(rows, height), height, ceil_div(columns, width), width)
    values, scales = _cast(blocks, (-3, -1), use_ue8m0)
    return values.reshape(padded.shape)[..., :rows, :columns].contiguous(), scales.squeeze((-3, -1))


def _cast(x: Tensor, shared_dims: Sequence[int], use_ue8m0: bool) -> tuple[Tensor, Tensor]:
    largest = x.abs().amax(tuple(shared_dims), keepdim=True).float().clamp(min=_SMALLEST_MAXIMUM)
    scales = largest / torch.finfo(torch.float8_e4m3fn).max
    if use_ue8m0:
        scales = ceil_to_ue8m0(scales)
    return (x * scales.reciprocal()).to(torch.float8_e4m3fn), scales
