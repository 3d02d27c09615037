"""DeepGEMM's GEMM functions. In a name, the letters say whether a and b are given transposed."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.observers import require_tensors
from tilewise.deep_gemm import _settings
from tilewise.deep_gemm._arguments import (
    USUAL_BLOCK,
    Recipe,
    Scaled,
    check_options,
    operands_of,
    scale_block,
)
from tilewise.deep_gemm._launch import launch


def _gemm(
    name: str,
    a: Any,
    b: Any,
    d: Tensor,
    options: dict[str, Any],
    *,
    c: Tensor | None = None,
    group_rows: Tensor | None = None,
    alpha: float | None = None,
    expected_m: int = 0,
    block: tuple[int, int] = USUAL_BLOCK,
) -> None:
    if options:
        check_options(name, options)
    a, b, a_scales, b_scales = operands_of(name, a, b, d)
    is_grouped = name.startswith("m_grouped")
    if is_grouped:
        require_tensors(group_rows)
    ranks = (3 if name.endswith("masked") else 2, 3 if is_grouped else 2)
    if (a.dim(), b.dim()) != ranks:
        raise InputError(
            f"deep_gemm.{name}: a and b have {a.dim()} and {b.dim()} dimensions; "
            f"expected {ranks[0]} and {ranks[1]}"
        )
    tensors = (d, a, b, c, a_scales, b_scales, group_rows)
    launch(name, tensors, 1.0 if alpha is None else alpha, expected_m, block)


def _contiguous_rows(layout: Any, m_indices: Any, holds_ends: bool, d: Tensor, b: Tensor) -> Any:
    """Each row's group. `m_indices` is the layout's name in earlier versions of DeepGEMM."""
    layout = m_indices if layout is None else layout
    return _rows_from_ends(layout, d, b) if holds_ends else layout


def _rows_from_ends(ends: Tensor, d: Tensor, b: Tensor) -> Tensor:
    """A group starts at the aligned end of the one before."""
    if ends.shape != b.shape[:1]:
        raise InputError(f"with use_psum_layout, expected an end for each of {len(b)} groups")
    alignment = _settings.get_mk_alignment_for_contiguous_layout()
    rows = torch.arange(d.shape[0], dtype=ends.dtype, device=ends.device)
    next_starts = (ends + (alignment - 1)) // alignment * alignment
    groups = torch.bucketize(rows, next_starts, right=True, out_int32=True)
    groups = groups.clamp(max=b.shape[0] - 1)
    return groups.where(rows < ends[groups], -1)


def bf16_gemm_nt(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    c: Tensor | None = None,
    compiled_dims: str = "nk",
    alpha: float | None = None,
    **options: Any,
) -> None:
    """d = alpha · a @ b.T + c"""
    _gemm("bf16_gemm_nt", a, b, d, options, c=c, alpha=alpha)


def bf16_gemm_nn(a: Tensor, b: Tensor, *arguments: Any, **keywords: Any) -> None:
    bf16_gemm_nt(a, b.mT, *arguments, **keywords)


def bf16_gemm_tn(a: Tensor, b: Tensor, *arguments: Any, **keywords: Any) -> None:
    bf16_gemm_nt(a.mT, b.mT, *arguments, **keywords)


def bf16_gemm_tt(a: Tensor, b: Tensor, *arguments: Any, **keywords: Any) -> None:
    bf16_gemm_nt(a.mT, b, *arguments, **keywords)


def fp8_gemm_nt(
    a: Scaled,
    b: Scaled,
    d: Tensor,
    c: Tensor | None = None,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    alpha: float | None = None,
    **options: Any,
) -> None:
    """d = alpha · a @ b.T + c, by default with scales for 1 × 128 of a and 128 × 128 of b."""
    name = "fp8_gemm_nt"
    block = scale_block(name, recipe, recipe_a, recipe_b)
    _gemm(name, a, b, d, options, c=c, alpha=alpha, block=block)


def _transposed(operand: Scaled) -> Scaled:
    values, scales = operand
    return values.mT, scales.mT


def fp8_gemm_nn(a: Scaled, b: Scaled, *arguments: Any, **keywords: Any) -> None:
    fp8_gemm_nt(a, _transposed(b), *arguments, **keywords)


def fp8_gemm_tn(a: Scaled, b: Scaled, *arguments: Any, **keywords: Any) -> None:
    fp8_gemm_nt(_transposed(a), _transposed(b), *arguments, **keywords)


def fp8_gemm_tt(a: Scaled, b: Scaled, *arguments: Any, **keywords: Any) -> None:
    fp8_gemm_nt(_transposed(a), b, *arguments, **keywords)


def m_grouped_bf16_gemm_nt_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    grouped_layout: Tensor | None = None,
    compiled_dims: str = "nk",
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
    *,
    m_indices: Tensor | None = None,
    **options: Any,
) -> None:
    """d[i] = a[i] @ b[grouped_layout[i]].T, where -1 marks padding."""
    rows = _contiguous_rows(grouped_layout, m_indices, use_psum_layout, d, b)
    _gemm("m_grouped_bf16_gemm_nt_contiguous", a, b, d, options, group_rows=rows)


def m_grouped_bf16_gemm_nn_contiguous(
    a: Tensor, b: Tensor, *arguments: Any, **keywords: Any
) -> None:
    m_grouped_bf16_gemm_nt_contiguous(a, b.mT, *arguments, **keywords)


def m_grouped_fp8_gemm_nt_contiguous(
    a: Scaled,
    b: Scaled,
    d: Tensor,
    grouped_layout: Tensor | None = None,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
    *,
    m_indices: Tensor | None = None,
    **options: Any,
) -> None:
    name = "m_grouped_fp8_gemm_nt_contiguous"
    block = scale_block(name, recipe, recipe_a, recipe_b)
    rows = _contiguous_rows(grouped_layout, m_indices, use_psum_layout, d, b[0])
    _gemm(name, a, b, d, options, group_rows=rows, block=block)


def m_grouped_fp8_gemm_nn_contiguous(
    a: Scaled, b: Scaled, *arguments: Any, **keywords: Any
) -> None:
    m_grouped_fp8_gemm_nt_contiguous(a, _transposed(b), *arguments, **keywords)


def m_grouped_bf16_gemm_nt_masked(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    compiled_dims: str = "nk",
    **options: Any,
) -> None:
    """d[g, :masked_m[g]] = a[g, :masked_m[g]] @ b[g].T"""
    _gemm(
        "m_grouped_bf16_gemm_nt_masked",
        a,
        b,
        d,
        options,
        group_rows=masked_m,
        expected_m=expected_m,
    )


def m_grouped_fp8_gemm_nt_masked(
    a: Scaled,
    b: Scaled,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    **options: Any,
) -> None:
    name = "m_grouped_fp8_gemm_nt_masked"
    block = scale_block(name, recipe, recipe_a, recipe_b)
    _gemm(name, a, b, d, options, group_rows=masked_m, expected_m=expected_m, block=block)
