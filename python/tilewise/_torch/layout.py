"""Puts a call in the C++ library's terms: one batch of row- or column-major matrices.

A tensor is copied only if no view of it has that form, if it is negated, to align its rows, or to
widen scales.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch.call import SCALE_TYPES, SHARE_ROWS, Call

ROW_ALIGNMENT = 16

# What the library needs of a tensor's matrices, from the least to the most.
Need = Literal["strides", "rows", "aligned rows", "disjoint rows"]


class Copy(NamedTuple):
    """The library uses a buffer in place of this view of a tensor."""

    shape: tuple[int, ...]
    view_strides: tuple[int, ...]
    buffer_strides: tuple[int, ...]
    dtype: torch.dtype


class _Matrices(NamedTuple):
    """The strides of a batch. That of a lone matrix or row is 0."""

    batch: int
    row: int
    column: int
    copy: Copy | None = None


def arrange(call: Call, result: Tensor) -> tuple[dict[str, Any], dict[str, Copy]]:
    """The arguments of `_core.Gemm`, and the copies that they assume, by the tensors' names."""
    form, a, b, extras = call[:4]
    bias, residual = extras.bias, extras.residual
    (m, k), n = a.shape[-2:], b.shape[-2]
    count = math.prod(call.batch)
    folds = _shares_b(call)
    b_batch = b.shape[:-2] if folds or call.grouping in SHARE_ROWS else call.batch
    rows = count * m if folds else m

    def like_result(tensor: Tensor) -> Tensor:
        return tensor.expand(call.shape).view(*call.batch, m, -1)

    # Block scales need aligned rows. Otherwise a copy pays only where it is reused enough.
    is_along_k = call.grouping == "along_k"
    matrices = 1 if folds or is_along_k else count
    aligns = call.scaling != "none" or _core.is_worth_aligning(matrices, rows, n, k)
    need: Need = "aligned rows" if aligns else "rows"
    if is_along_k:
        (of_a, a_is_turned), (of_b, b_is_turned) = ((_placed(x.mT, need), True) for x in (a, b))
    else:
        may_turn = call.grouping != "unpadded"
        of_a, a_is_turned = _operand(a.expand(*call.batch, m, k), need, folds, may_turn)
        of_b, b_is_turned = _operand(b.expand(*b_batch, n, k), need)
    placed = {"a": of_a, "b": of_b, "d": _placed(like_result(result), "disjoint rows", folds)}
    if residual is not None:
        placed["c"] = _placed(like_result(residual), "rows", folds)

    steps = {"bias": bias, form.activation or "": form.activation, "residual": residual}
    steps["quantize"] = extras.d_scales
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
        "scaling": _scaling_text(call),
        "fast_accumulation": form.fast_accumulation,
        "grouping": call.grouping,
        "expected_m": 0 if is_along_k else min(form.expected_m, m),
        "alpha": form.alpha,
        "beta": float(residual is not None),
        # A copy is written by the kernel just before.
        "constant_b": form.constant_b and of_b.copy is None,
    }
    for name, each in placed.items():
        arguments |= {f"ld{name}": each.row, f"{name}_batch_stride": each.batch}

    for name, scales in _expanded_scales(call, b_batch).items():
        has_rows = folds and name != "b_scales"
        dtype = torch.float32 if name == "d_scales" else _scale_type(call)
        each = placed[name] = _placed(scales, "strides", has_rows, dtype)
        is_single = name == "a_scales" and call.scaling == "tensor"
        height = rows if has_rows and not is_single else scales.shape[-2]
        arguments[name] = (height, scales.shape[-1], each.row, each.column, each.batch)
    if bias is not None:
        placed["bias"] = _placed(bias.expand(1, n), "rows")
    if extras.group_rows is not None:
        placed["group_rows"] = _placed(extras.group_rows[None], "rows")
    return arguments, {name: each.copy for name, each in placed.items() if each.copy}


def _expanded_scales(call: Call, b_batch: Sequence[int]) -> dict[str, Tensor]:
    """Those that there are, with a matrix for each of their operand's."""
    a_scales, b_scales, d_scales = call.extras.a_scales, call.extras.b_scales, call.extras.d_scales
    found = {} if d_scales is None else {"d_scales": d_scales}
    if a_scales is not None and b_scales is not None:
        a_rows = 1 if call.scaling == "tensor" else call.a.shape[-2]
        b_rows = call.b.shape[-2] if call.scaling == "row" else -1
        found["a_scales"] = a_scales.expand(*call.batch, a_rows, -1)
        found["b_scales"] = b_scales.expand(*b_batch, b_rows, -1)
    return found


def _scale_type(call: Call) -> torch.dtype:
    """The kernels take narrow scales only for blocks, and only if both operands' are alike."""
    a_scales, b_scales = call.extras.a_scales, call.extras.b_scales
    if a_scales is None or b_scales is None or a_scales.dtype != b_scales.dtype:
        return torch.float32
    return a_scales.dtype if call.scaling == "block" else torch.float32


def _scaling_text(call: Call) -> str:
    if call.scale_block is None:
        return call.scaling
    text = "block_{}x{}_{}".format(*call.scale_block, SCALE_TYPES[str(_scale_type(call))])
    return text.removesuffix("_128x128_f32")


def _shares_b(call: Call) -> bool:
    """Whether the batch is one GEMM with more rows, which reads B once."""
    if call.grouping != "none" or math.prod(call.b.shape[:-2]) != 1:
        return False
    a_scales, b_scales = call.extras.a_scales, call.extras.b_scales
    if a_scales is None or b_scales is None:
        return True
    return b_scales.dim() == 2 and (call.scaling != "tensor" or a_scales.numel() == 1)


def _operand(
    view: Tensor, need: Need, folds: bool = False, may_turn: bool = True
) -> tuple[_Matrices, bool]:
    """Of (..., m or n, k): how its lines will lie, and whether that is across k."""
    if folds and _joint_stride(view.shape[:-1], view.stride()) is not None:
        view, folds = view.flatten(0, -2), False
    # Only 16-bit types may lie that way. A lone row is better copied, and a lone column turned.
    may_turn = may_turn and view.element_size() == 2 and view.shape[-2] > 1 and view.stride(-2) == 1
    is_turned = may_turn and not folds and (view.shape[-1] == 1 or view.stride(-1) != 1)
    return _placed(view.mT if is_turned else view, need, folds), is_turned


def _placed(
    view: Tensor, need: Need, folds: bool = False, dtype: torch.dtype | None = None
) -> _Matrices:
    """Of (..., rows, columns). If it `folds`, the batch's rows are those of one matrix."""
    dtype = dtype or view.dtype
    if dtype == view.dtype and (matrices := _in_place(view, need, folds)):
        return matrices
    *batch, rows, columns = view.shape
    if not folds and need != "disjoint rows" and _joint_stride(batch, view.stride()) == 0:
        batch = [1] * len(batch)
    pitch = columns + -columns % (ROW_ALIGNMENT // dtype.itemsize)
    strides = [math.prod([*batch, rows, pitch][axis + 1 :]) for axis in range(view.dim())]
    copy = Copy((*batch, rows, columns), view.stride(), tuple(strides), dtype)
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
