"""DeepGEMM's GEMM functions. In a name, the letters say whether a and b are given transposed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.call import SCALE_BLOCK, Extras, Form, checked_call
from tilewise._torch.functions import is_unobserved, number, require_tensors
from tilewise._torch.launch import run
from tilewise._torch.operators import define, ops
from tilewise.deep_gemm import _settings

Scaled = tuple[Tensor, Tensor]
Recipe = Sequence[int] | None


@lru_cache(maxsize=1024)
def _form(name: str, dtype: torch.dtype, alpha: float, expected_m: int, constraints: Any) -> Form:
    return Form(
        f"deep_gemm.{name}",
        b_transposed=True,
        out_dtype=dtype,
        alpha=alpha,
        block_scales_only=True,
        expected_m=expected_m,
        constraints=constraints,
    )


def _call(
    d: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    a_scales: Tensor | None,
    b_scales: Tensor | None,
    group_rows: Tensor | None,
    name: str,
    alpha: float,
    expected_m: int,
) -> tuple[Any, ...]:
    form = _form.__wrapped__ if isinstance(expected_m, torch.SymInt) else _form
    return (
        form(name, d.dtype, alpha, expected_m, _settings.constraints),
        a,
        b,
        Extras(None, c, a_scales, b_scales, group_rows),
        d,
    )


def _run(*arguments: Any) -> None:
    run(*_call(*arguments))


def _check(*arguments: Any) -> None:
    checked_call(*_call(*arguments))


define(
    "deep_gemm(Tensor(a!) d, Tensor a, Tensor b, Tensor? c, Tensor? a_scales, Tensor? b_scales, "
    "Tensor? group_rows, str name, float alpha, SymInt expected_m) -> ()",
    _run,
    _check,
)


def _gemm(
    name: str,
    a: Any,
    b: Any,
    d: Tensor,
    *,
    c: Tensor | None = None,
    group_rows: Tensor | None = None,
    alpha: float | None = None,
    expected_m: int = 0,
) -> None:
    a_scales = b_scales = None
    if "fp8" in name:
        if not all(isinstance(x, (tuple, list)) and len(x) == 2 for x in (a, b)):
            raise TypeError(f"deep_gemm.{name}: expected a and b as pairs of (values, scales)")
        (a, a_scales), (b, b_scales) = a, b
    is_grouped = name.startswith("m_grouped")
    require_tensors(a, b, d, group_rows if is_grouped else d)
    ranks = (3 if name.endswith("masked") else 2, 3 if is_grouped else 2)
    if (a.dim(), b.dim()) != ranks:
        raise InputError(
            f"deep_gemm.{name}: a and b have {a.dim()} and {b.dim()} dimensions; "
            f"expected {ranks[0]} and {ranks[1]}"
        )
    if "bf16" in name and a.dtype != torch.bfloat16:
        raise InputError(f"deep_gemm.{name}: a is {a.dtype}; expected torch.bfloat16")

    tensors = (d, a, b, c, a_scales, b_scales, group_rows)
    others = (name, 1.0 if alpha is None else number(alpha), number(expected_m))
    if is_unobserved(*tensors):
        _run(*tensors, *others)
    else:
        # As in DeepGEMM, autograd sees nothing.
        with torch.no_grad():
            ops.deep_gemm(*tensors, *others)


def _check_recipes(recipe: Recipe, recipe_a: Recipe, recipe_b: Recipe) -> None:
    block = SCALE_BLOCK
    covered = ((1, block, block), (1, block), (block, block))
    for given, expected in zip((recipe, recipe_a, recipe_b), covered, strict=True):
        if given is not None and (isinstance(given, str) or tuple(given) != expected):
            raise NotImplementedError(f"the recipe is {given!r}; only {expected} is covered")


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
) -> None:
    """d = alpha · a @ b.T + c"""
    _gemm("bf16_gemm_nt", a, b, d, c=c, alpha=alpha)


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
) -> None:
    """d = alpha · a @ b.T + c, with scales for each 1 × 128 of a and each 128 × 128 of b."""
    _check_recipes(recipe, recipe_a, recipe_b)
    _gemm("fp8_gemm_nt", a, b, d, c=c, alpha=alpha)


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
) -> None:
    """d[i] = a[i] @ b[grouped_layout[i]].T, where -1 marks padding."""
    rows = _contiguous_rows(grouped_layout, m_indices, use_psum_layout, d, b)
    _gemm("m_grouped_bf16_gemm_nt_contiguous", a, b, d, group_rows=rows)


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
) -> None:
    _check_recipes(recipe, recipe_a, recipe_b)
    rows = _contiguous_rows(grouped_layout, m_indices, use_psum_layout, d, b[0])
    _gemm("m_grouped_fp8_gemm_nt_contiguous", a, b, d, group_rows=rows)


def m_grouped_fp8_gemm_nn_contiguous(
    a: Scaled, b: Scaled, *arguments: Any, **keywords: Any
) -> None:
    m_grouped_fp8_gemm_nt_contiguous(a, _transposed(b), *arguments, **keywords)


def m_grouped_bf16_gemm_nt_masked(
    a: Tensor, b: Tensor, d: Tensor, masked_m: Tensor, expected_m: int, compiled_dims: str = "nk"
) -> None:
    """d[g, :masked_m[g]] = a[g, :masked_m[g]] @ b[g].T"""
    _gemm("m_grouped_bf16_gemm_nt_masked", a, b, d, group_rows=masked_m, expected_m=expected_m)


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
) -> None:
    _check_recipes(recipe, recipe_a, recipe_b)
    _gemm("m_grouped_fp8_gemm_nt_masked", a, b, d, group_rows=masked_m, expected_m=expected_m)
