"""How scales and groups lie in memory."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.call import SCALE_BLOCKS
from tilewise.deep_gemm._settings import (
    get_mk_alignment_for_contiguous_layout,
    get_theoretical_mk_alignment_for_contiguous_layout,
    set_mk_alignment_for_contiguous_layout,
)
from tilewise.deep_gemm.utils.math import align, ceil_div

__all__ = [
    "get_k_alignment_for_contiguous_layout",
    "get_m_alignment_for_contiguous_layout",
    "get_mk_alignment_for_contiguous_layout",
    "get_mn_major_tma_aligned_tensor",
    "get_theoretical_mk_alignment_for_contiguous_layout",
    "get_tma_aligned_size",
    "set_mk_alignment_for_contiguous_layout",
    "transform_sf_into_required_layout",
]

_TMA_ALIGNMENT_BYTES = 16

get_m_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout
get_k_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout


def get_tma_aligned_size(x: int, element_size: int, /) -> int:
    return align(x, _TMA_ALIGNMENT_BYTES // element_size)


def get_mn_major_tma_aligned_tensor(sf: Tensor) -> Tensor:
    """The same values, with contiguous columns that start on multiples of 16 bytes."""
    *groups, rows, columns = sf.shape
    pitch = get_tma_aligned_size(rows, sf.element_size())
    if sf.stride() == (pitch * columns, 1, pitch)[-sf.dim() :]:
        return sf
    return sf.new_empty(*groups, columns, pitch).mT[..., :rows, :].copy_(sf)


def transform_sf_into_required_layout(
    sf: Tensor,
    mn: int,
    k: int,
    recipe: Sequence[int],
    num_groups: int | None = None,
    is_sfa: bool | None = None,
    disable_ue8m0_cast: bool = False,
    psum_layout: Tensor | None = None,
) -> Tensor:
    """An operand's scales as DeepGEMM lays them out on Hopper. The GEMMs here take any layout.

    The recipe is the block that a scale covers, or those of both operands, as (m, n, k), if
    `is_sfa` says which this is.
    """
    if len(recipe) != (2 if is_sfa is None else 3):
        raise InputError(
            f"the recipe is {recipe!r}; expected three numbers with is_sfa, or two without"
        )
    block = (recipe[0 if is_sfa is None or is_sfa else 1], recipe[-1])
    if sf.dtype != torch.float32 or block not in SCALE_BLOCKS:
        raise NotImplementedError(
            f"the scales are {sf.dtype} for blocks of {block}; "
            f"only torch.float32 for {', '.join(map(str, SCALE_BLOCKS))} is covered"
        )
    groups = () if num_groups is None else (num_groups,)
    expected = (*groups, ceil_div(mn, block[0]), ceil_div(k, block[1]))
    if sf.shape != expected:
        raise InputError(f"the scales have the shape {tuple(sf.shape)}; expected {expected}")
    return get_mn_major_tma_aligned_tensor(sf) if block[0] == 1 else sf
