"""The GEMMs whose groups are runs of k, which compute the gradients of experts' weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.observers import require_tensors
from tilewise.deep_gemm._arguments import (
    USUAL_BLOCK,
    Recipe,
    Scaled,
    check_options,
    not_covered,
    operands_of,
    scale_block,
)
from tilewise.deep_gemm._launch import launch


def k_grouped_bf16_gemm_tn_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    ks: Sequence[int] | None = None,
    grouped_layout: Tensor | None = None,
    c: Tensor | None = None,
    compiled_dims: str = "mn",
    use_psum_layout: bool = False,
    **options: Any,
) -> None:
    """d[g] = a[rows].T @ b[rows] + c[g], for the next `grouped_layout[g]` rows."""
    name = "k_grouped_bf16_gemm_tn_contiguous"
    layout: Any = options.pop("ks_tensor", grouped_layout)
    a, b, _, _ = operands_of(name, a, b, d)
    ks = _checked_ks(name, ks, d, c, use_psum_layout, options)
    require_tensors(layout)
    _check_shape(name, "a", a, (sum(ks), d.shape[1]))
    _check_shape(name, "b", b, (sum(ks), d.shape[2]))
    _check_shape(name, "grouped_layout", layout, (len(ks),))
    ends = layout.cumsum(0, dtype=torch.int32)
    launch(name, (d, a.mT, b.mT, c, None, None, ends), 1.0, 0, USUAL_BLOCK)


def k_grouped_fp8_gemm_nt_contiguous(
    a: Scaled, b: Scaled, *arguments: Any, **keywords: Any
) -> None:
    """The values are each group's (m or n, k) in turn, and the scales (m or n, all blocks of k)."""
    _fp8_groups("k_grouped_fp8_gemm_nt_contiguous", a, b, *arguments, **keywords)


def k_grouped_fp8_gemm_tn_contiguous(
    a: Scaled, b: Scaled, *arguments: Any, **keywords: Any
) -> None:
    """The operands are as `per_channel_cast_to_fp8` gives them, and are copied to be transposed."""
    _fp8_groups("k_grouped_fp8_gemm_tn_contiguous", a, b, *arguments, **keywords)


def _fp8_groups(
    name: str,
    a: Any,
    b: Any,
    d: Tensor,
    ks: Sequence[int] | None = None,
    grouped_layout: Tensor | None = None,
    c: Tensor | None = None,
    recipe: Recipe = (1, 1, 128),
    compiled_dims: str = "mn",
    use_psum_layout: bool = False,
    **options: Any,
) -> None:
    """A launch for each group, since each has matrices of its own, whose sizes the host knows."""
    options.pop("ks_tensor", None)
    a, b, a_scales, b_scales = operands_of(name, a, b, d)
    ks = _checked_ks(name, ks, d, c, use_psum_layout, options)
    columns, depth = block = scale_block(name, recipe)
    if columns != 1:
        not_covered(name, f"the recipe {recipe!r}, only for (1, 1, 128) and (1, 1, 32)")
    if any(k % depth for k in ks):
        _refuse(name, f"ks is {list(ks)}; expected multiples of {depth}")

    def by_group(letter: str, values: Tensor, scales: Tensor, rows: int) -> tuple[Any, Any]:
        total, counts = sum(ks), [k // depth for k in ks]
        if "_tn_" in name:
            _check_shape(name, letter, values, (total, rows))
            _check_shape(name, f"{letter}'s scales", scales, (total // depth, rows))
            return values.mT.split(ks, 1), scales.mT.split(counts, 1)
        _check_shape(name, letter, values := values.flatten(), (total * rows,))
        _check_shape(name, f"{letter}'s scales", scales, (rows, total // depth))
        parts = zip(values.split([k * rows for k in ks]), ks, strict=True)
        return [part.view(rows, k) for part, k in parts], scales.split(counts, 1)

    lefts, left_scales = by_group("a", a, a_scales, d.shape[1])
    rights, right_scales = by_group("b", b, b_scales, d.shape[2])
    for group, k in enumerate(ks):
        if k > 0 or c is not d:
            result = d[group]
            added = result if c is d else None if c is None else c[group]
            scales = left_scales[group], right_scales[group]
            launch(name, (result, lefts[group], rights[group], added, *scales, None), 1.0, 0, block)


def _checked_ks(
    name: str, ks: Any, d: Tensor, c: Tensor | None, holds_ends: bool, options: dict[str, Any]
) -> list[int]:
    """`ks_cpu` is their name in later versions of DeepGEMM."""
    ks = options.pop("ks_cpu", ks)
    check_options(name, options)
    if holds_ends:
        not_covered(name, "use_psum_layout along k")
    if not isinstance(ks, (tuple, list)):
        raise TypeError(f"deep_gemm.{name}: ks is {ks!r}; expected a list of each group's k")
    if d.dim() != 3 or d.shape[0] != len(ks) or any(k < 0 for k in ks):
        _refuse(
            name,
            f"d has the shape {tuple(d.shape)}, and ks is {list(ks)}; expected (groups, m, n), and "
            "a size for each group",
        )
    if c is not None:
        require_tensors(c)
        _check_shape(name, "c", c, tuple(d.shape))
    return list(ks)


def _check_shape(name: str, what: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        _refuse(name, f"the shape of {what} is {tuple(tensor.shape)}; expected {shape}")


def _refuse(name: str, message: str) -> NoReturn:
    raise InputError(f"deep_gemm.{name}: {message}")
