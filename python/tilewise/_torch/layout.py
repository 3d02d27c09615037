"""Puts a call in the C++ library's terms: one batch of row- or column-major matrices.

A tensor is copied only if no view of it has that form, if it is negated, or to align its rows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch.call import Call

ROW_ALIGNMENT = 16

# What the library needs of a tensor's matrices, from the least to the most.
Need = Literal["strides", "rows", "aligned rows", "disjoint rows"]


class Copy(NamedTuple):
    """The library uses a buffer in place of this view of a tensor."""

    shape: tuple[int, ...]
    view_strides: tuple[int, ...]
    buffer_strides: tuple[int, ...]


class _Matrices(NamedTuple):
    """The strides of a batch. That of a lone matrix or row is 0."""

    batch: int
    row: int
    column: int
    copy: Copy | None = None


def arrange(call: Call, result: Tensor) -> tuple[dict[str, Any], dict[str, Copy]]:
    """The arguments of `_core.Gemm`, and the copies that they assume, by the tensors' names."""
    form, a, b, (bias, residual, a_scales, b_scales, group_rows) = call[:4]
    (m, k), n = a.shape[-2:], b.shape[-2]
    count = math.prod(call.batch)
    folds = _shares_b(call)
    b_batch = b.shape[:-2] if folds or call.grouping == "contiguous" else call.batch
    rows = count * m if folds else m

    def like_result(tensor: Tensor) -> Tensor:
        return tensor.expand(call.shape).view(*call.batch, m, -1)

    # Block scales need aligned rows. Otherwise a copy pays only where it is reused enough.
    aligns = call.scaling != "none" or _core.is_worth_aligning(1 if folds else count, rows, n, k)
    of_a, a_is_turned = _operand(a.expand(*call.batch, m, k), aligns, folds)
    of_b, b_is_turned = _operand(b.expand(*b_batch, n, k), aligns, folds=False)
    placed = {"a": of_a, "b": of_b, "d": _placed(like_result(result), "disjoint rows", folds)}
    if residual is not None:
        placed["c"] = _placed(like_result(residual), "rows", folds)

    steps = {"bias": bias, form.activation or "": form.activation, "residual": residual}
    # Left unsaid, it makes the same problem as `select` and `precompile` make by default.
    usual_result_type = torch.bfloat16 if a.element_size() == 1 else a.dtype
    arguments = {
        "m": rows,
        "n": n,
        "k": k,
        "batch": math.prod(b_batch),
        "dtype": "tf32" if a.dtype == torch.float32 else a.dtype,
        "out_dtype": None if call.dtype == usual_result_type else call.dtype,
        "a_layout": "col" if a_is_turned else "row",
        "b_layout": "row" if b_is_turned else "col",
        "epilogue": "_".join(name for name, step in steps.items() if step is not None) or "none",
        "scaling": call.scaling,
        "fast_accumulation": form.fast_accumulation,
        "grouping": call.grouping,
        "expected_m": min(form.expected_m, m),
        "alpha": form.alpha,
        "beta": float(residual is not None),
        # A copy is written by the kernel just before.
        "constant_b": form.constant_b and of_b.copy is None,
    }
    for name, matrices in placed.items():
        arguments |= {f"ld{name}": matrices.row, f"{name}_batch_stride": matrices.batch}

    if a_scales is not None and b_scales is not None:
        a_shape = (1 if call.scaling == "tensor" else m, a_scales.shape[-1])
        b_shape = (n, 1) if call.scaling == "row" else b_scales.shape[-2:]
        of_a = placed["a_scales"] = _placed(
            a_scales.expand(*call.batch, *a_shape), "strides", folds
        )
        of_b = placed["b_scales"] = _placed(b_scales.expand(*b_batch, *b_shape), "strides")
        a_shape = (1 if call.scaling == "tensor" else rows, a_shape[1])
        arguments["a_scales"] = (*a_shape, of_a.row, of_a.column, of_a.batch)
        arguments["b_scales"] = (*b_shape, of_b.row, of_b.column, of_b.batch)
    if bias is not None:
        placed["bias"] = _placed(bias.expand(1, n), "rows")
    if group_rows is not None:
        placed["group_rows"] = _placed(group_rows[None], "rows")
    return arguments, {name: each.copy for name, each in placed.items() if each.copy}


def _shares_b(call: Call) -> bool:
    """Whether the batch is one GEMM with more rows, which reads B once."""
    if call.grouping != "none" or math.prod(call.b.shape[:-2]) != 1:
        return False
    a_scales, b_scales = call.extras.a_scales, call.extras.b_scales
    if a_scales is None or b_scales is None:
        return True
    return b_scales.dim() == 2 and (call.scaling != "tensor" or a_scales.numel() == 1)


def _operand(view: Tensor, aligns: bool, folds: bool) -> tuple[_Matrices, bool]:
    """Of (..., m or n, k): how its lines will lie, and whether that is across k."""
    if folds and _joint_stride(view.shape[:-1], view.stride()) is not None:
        view, folds = view.flatten(0, -2), False
    # Only 16-bit types may lie that way. A lone row is better copied, and a lone column turned.
    may_turn = view.element_size() == 2 and view.shape[-2] > 1 and view.stride(-2) == 1
    is_turned = may_turn and not folds and (view.shape[-1] == 1 or view.stride(-1) != 1)
    need: Need = "aligned rows" if aligns else "rows"
    return _placed(view.mT if is_turned else view, need, folds), is_turned


def _placed(view: Tensor, need: Need, folds: bool = False) -> _Matrices:
    """Of (..., rows, columns). If it `folds`, the batch's rows are those of one matrix."""
    if matrices := _in_place(view, need, folds):
        return matrices
    *batch, rows, columns = view.shape
    if not folds and need != "disjoint rows" and _joint_stride(batch, view.stride()) == 0:
        batch = [1] * len(batch)
    pitch = columns + -columns % (ROW_ALIGNMENT // view.element_size())
    strides = [math.prod([*batch, rows, pitch][axis + 1 :]) for axis in range(view.dim())]
    copy = Copy((*batch, rows, columns), view.stride(), tuple(strides))
    return _Matrices(rows * pitch if math.prod(batch) > 1 and not folds else 0, pitch, 1, copy)


def _in_place(view: Tensor, need: Need, folds: bool) -> _Matrices | None:
    if view.numel() == 0:
        return _Matrices(0, 0, 1)
    shape, strides = view.shape, view.stride()
    split = 0 if folds else view.dim() - 2
    batch = _joint_stride(shape[:split], strides[:split])
    row = _joint_stride(shape[split:-1], strides[split:-1])
    if batch is None or row is None or view.is_neg():
        return None
    columns, size = shape[-1], view.element_size()
    has_rows = (columns == 1 or strides[-1] == 1) and (
        row >= columns or shape[split:-1].numel() == 1
    )
    fits = {
        "strides": True,
        "rows": has_rows,
        "aligned rows": has_rows and not (view.data_ptr() | (batch | row) * size) % ROW_ALIGNMENT,
        "disjoint rows": has_rows and (batch >= columns or shape[:split].numel() == 1),
    }
    return _Matrices(batch, row, strides[-1]) if fits[need] else None


def _joint_stride(sizes: Sequence[int], strides: Sequence[int]) -> int | None:
    """The one stride that steps through all these dimensions, if there is one."""
    axes = [(size, stride) for size, stride in zip(sizes, strides, strict=False) if size > 1]
    if any(outer != size * inner for (_, outer), (size, inner) in itertools.pairwise(axes)):
        return None
    return axes[-1][1] if axes else 0
