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


def per_token_cast_to_fp8(x: Tensor, use_ue8m0: bool = False) -> tuple[Tensor, Tensor]:
    """A matrix as E4M3, with a scale for each 1 × 128. `use_ue8m0` makes them powers of two."""
    return _quantised(x, 1, use_ue8m0)


def per_block_cast_to_fp8(x: Tensor, use_ue8m0: bool = False) -> tuple[Tensor, Tensor]:
    """Likewise, with a scale for each 128 × 128."""
    return _quantised(x, SCALE_BLOCK, use_ue8m0)


def _quantised(x: Tensor, block_rows: int, powers_of_two: bool) -> tuple[Tensor, Tensor]:
    rows, columns = x.shape
    padded = torch.nn.functional.pad(x.float(), (0, -columns % SCALE_BLOCK, 0, -rows % block_rows))
    blocks = padded.unflatten(1, (-1, SCALE_BLOCK)).unflatten(0, (-1, block_rows))
    largest = blocks.abs().amax((1, 3)).clamp(min=_SMALLEST_MAXIMUM)
    scales = largest / torch.finfo(torch.float8_e4m3fn).max
    if powers_of_two:
        scales = scales.log2().ceil().exp2()
    values = (blocks / scales[:, None, :, None]).reshape(padded.shape)[:rows, :columns]
    return values.to(torch.float8_e4m3fn).contiguous(), scales
