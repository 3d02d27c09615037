"""Making FP8 operands and laying out their scales, in plain PyTorch."""

from __future__ import annotations

import torch
from torch import Tensor

from tilewise._torch.call import SCALE_BLOCK

_TMA_ALIGNMENT_BYTES = 16
_SMALLEST_MAXIMUM = 1e-4


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)


def align(x: int, y: int) -> int:
    return ceil_div(x, y) * y


def get_tma_aligned_size(x: int, element_size: int, /) -> int:
    return align(x, _TMA_ALIGNMENT_BYTES // element_size)


def get_mn_major_tma_aligned_tensor(sf: Tensor, /) -> Tensor:
    """The same values, with contiguous columns that start on multiples of 16 bytes."""
    *groups, rows, columns = sf.shape
    pitch = get_tma_aligned_size(rows, sf.element_size())
    if sf.stride() == (pitch * columns, 1, pitch)[-sf.dim() :]:
        return sf
    return sf.new_empty(*groups, columns, pitch).mT[..., :rows, :].copy_(sf)


def per_token_cast_to_fp8(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = SCALE_BLOCK
) -> tuple[Tensor, Tensor]:
    """A matrix as E4M3, with a scale for each 1 × 128. `use_ue8m0` makes them powers of two."""
    return _quantised(x, 1, gran_k, use_ue8m0)


def per_block_cast_to_fp8(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = SCALE_BLOCK
) -> tuple[Tensor, Tensor]:
    """Likewise, with a scale for each 128 × 128."""
    return _quantised(x, gran_k, gran_k, use_ue8m0)


def _quantised(x: Tensor, height: int, width: int, powers_of_two: bool) -> tuple[Tensor, Tensor]:
    """Every step rounds as DeepGEMM's does, so that the bits are the same."""
    rows, columns = x.shape
    padded = torch.nn.functional.pad(x, (0, -columns % width, 0, -rows % height))
    blocks = padded.reshape(ceil_div(rows, height), height, ceil_div(columns, width), width)
    largest = blocks.abs().amax((1, 3)).float().clamp(min=_SMALLEST_MAXIMUM)
    scales = largest / torch.finfo(torch.float8_e4m3fn).max
    if powers_of_two:
        scales = _next_powers_of_two(scales)
    values = (blocks * scales.reciprocal()[:, None, :, None]).reshape(padded.shape)
    return values[:rows, :columns].to(torch.float8_e4m3fn).contiguous(), scales


def _next_powers_of_two(x: Tensor) -> Tensor:
    """From the bits: a logarithm would round what is just above a power of two down to it."""
    fraction, greatest_power = (1 << 23) - 1, 254 << 23
    bits = x.abs().view(torch.int32).clamp(max=greatest_power)
    return ((bits + fraction) & ~fraction).view(torch.float32)
