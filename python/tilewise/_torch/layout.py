"""Puts a call in the C++ library's terms: one batch of row- or column-major matrices.

A tensor is copied only if no view of it has that form, or to align its rows.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewise._torch.call import Call, Extras

ROW_ALIGNMENT = 16
_PRODUCTS_WORTH_A_COPY = 1 << 33
_REUSE_WORTH_A_COPY = 512


class Arrangement(NamedTuple):
    """The arguments of `_core.Gemm`, and the tensors whose addresses its `run` takes."""

    arguments: dict[str, Any]
    d: Tensor
    a: Tensor
    b: Tensor
    extras: Extras


def arrange(call: Call, result: Tensor) -> Arrangement:
    """`d` is a view of `result`, or else is new and has to be copied there."""
    form, (bias, residual, a_scales, b_scales, group_rows) = call.form, call.extras
    (m, k), n = call.a.shape[-2:], call.b.shape[-2]
    columns = n // 2 if form.activation == "swiglu" else n
    count = math.prod(call.batch)
    folds = _shares_b(call)
    b_batch = call.b.shape[:-2] if folds or call.grouping == "contiguous" else call.batch

    def like_a(tensor: Tensor, width: int) -> Tensor:
        whole = tensor.expand(*call.batch, m, width)
        return whole.reshape((1, count * m, width) if folds else (count, m, width))

    def like_b(tensor: Tensor) -> Tensor:
        matrix = tensor.shape[-2:]
        return tensor.expand(*b_batch, *matrix).reshape(math.prod(b_batch), *matrix)

    def like_result(tensor: Tensor) -> Tensor:
        return like_a(tensor.expand(call.shape).reshape(*call.batch, m, columns), columns)

    # Block scales need aligned rows. Otherwise a copy pays only where it is reused enough.
    aligns = call.scaling != "none" or (
        count * m * n * k >= _PRODUCTS_WORTH_A_COPY and min(count * m, n, k) >= _REUSE_WORTH_A_COPY
    )
    a, a_is_k_major, lda = _operand(like_a(call.a, k), aligns)
    b, b_is_k_major, ldb = _operand(like_b(call.b), aligns)
    d = like_result(result)
    if _leading_dimension(d) is None or (len(d) > 1 and d.stride(0) < columns):
        d = d.new_empty(d.shape)
    steps = {"bias": bias, form.activation or "": form.activation, "residual": residual}
    arguments = {
        "m": d.shape[1],
        "n": n,
        "k": k,
        "batch": len(b),
        "dtype": "tf32" if a.dtype == torch.float32 else a.dtype,
        "out_dtype": None if call.dtype == _usual_result_type(a) else call.dtype,
        "a_layout": "row" if a_is_k_major else "col",
        "b_layout": "col" if b_is_k_major else "row",
        "epilogue": "_".join(name for name, step in steps.items() if step is not None) or "none",
        "scaling": call.scaling,
        "fast_accumulation": form.fast_accumulation,
        "grouping": call.grouping,
        "expected_m": min(form.expected_m, m),
        "alpha": form.alpha,
        "lda": lda,
        "ldb": ldb,
        "ldd": _leading_dimension(d),
        "a_batch_stride": a.stride(0),
        "b_batch_stride": b.stride(0),
        "d_batch_stride": d.stride(0),
        # A copy is written by the kernel just before.
        "constant_b": form.constant_b and b.data_ptr() == call.b.data_ptr(),
    }
    if bias is not None:
        bias = bias.expand(n).contiguous()
    if residual is not None:
        residual = _row_major(like_result(residual))
        arguments |= {
            "beta": 1.0,
            "ldc": _leading_dimension(residual),
            "c_batch_stride": residual.stride(0),
        }
    if a_scales is not None and b_scales is not None:
        a_scales = like_a(a_scales, a_scales.shape[-1])
        b_scales = like_b(b_scales)
        if call.scaling == "tensor":
            a_scales = a_scales[:, :1]
        elif call.scaling == "row":
            b_scales = b_scales.expand(-1, n, 1)
        arguments |= {"a_scales": _scale_layout(a_scales), "b_scales": _scale_layout(b_scales)}
    if group_rows is not None:
        group_rows = group_rows.contiguous()
    return Arrangement(arguments, d, a, b, Extras(bias, residual, a_scales, b_scales, group_rows))


def packed(operand: Tensor, k_is_last: bool) -> Tensor:
    """A copy of the same shape without gaps, which lies as the operand does if it may."""
    return operand.mT.contiguous().mT if _turns(operand, k_is_last) else operand.contiguous()


def is_packed(operand: Tensor, k_is_last: bool) -> bool:
    return bool((operand.mT if _turns(operand, k_is_last) else operand).is_contiguous())


def _turns(operand: Tensor, k_is_last: bool) -> bool:
    if operand.dim() == 1:
        return False
    if operand.element_size() == 2 and 1 in operand.stride()[-2:]:
        return bool(operand.stride(-1) != 1)
    return not k_is_last


def _shares_b(call: Call) -> bool:
    """Whether the batch is one GEMM with more rows, which reads B once."""
    if call.grouping != "none" or math.prod(call.b.shape[:-2]) != 1:
        return False
    a_scales, b_scales = call.extras.a_scales, call.extras.b_scales
    if a_scales is None or b_scales is None:
        return True
    return b_scales.dim() == 2 and (call.scaling != "tensor" or a_scales.numel() == 1)


def _usual_result_type(operand: Tensor) -> torch.dtype:
    """Left unsaid, it makes the same problem as `select` and `precompile` make by default."""
    return torch.bfloat16 if operand.element_size() == 1 else operand.dtype


def _leading_dimension(matrices: Tensor) -> int | None:
    """None unless they are row-major. 0 means packed."""
    _, rows, columns = matrices.shape
    _, row_stride, column_stride = matrices.stride()
    if columns > 1 and column_stride != 1:
        return None
    if rows == 1 or columns == 0:
        return 0
    return int(row_stride) if row_stride >= columns else None


def _row_major(matrices: Tensor) -> Tensor:
    if _leading_dimension(matrices) is not None:
        return matrices
    if len(matrices) > 1 and matrices.stride(0) == 0:
        return matrices[:1].contiguous().expand_as(matrices)
    return matrices.contiguous()


def _aligned(matrices: Tensor) -> Tensor:
    """Row-major matrices whose rows start where TMA needs them to."""
    count, rows, columns = matrices.shape
    step = ROW_ALIGNMENT // matrices.element_size()
    strides = [matrices.stride(axis) for axis in (0, 1) if matrices.shape[axis] > 1]
    if matrices.data_ptr() % ROW_ALIGNMENT == 0 and all(stride % step == 0 for stride in strides):
        return matrices
    distinct = matrices[:1] if matrices.stride(0) == 0 else matrices
    padded = distinct.new_empty(len(distinct), rows, columns + -columns % step)
    return padded[..., :columns].copy_(distinct).expand(count, -1, -1)


def _operand(matrices: Tensor, aligns: bool) -> tuple[Tensor, bool, int | None]:
    """From (count, m or n, k): its lines as they will lie, whether along k, and their stride."""
    # Only 16-bit types may lie the other way, and a lone row is better copied.
    turns = (
        matrices.element_size() == 2
        and matrices.shape[1] > 1
        and _leading_dimension(matrices) is None
        and _leading_dimension(matrices.mT) is not None
    )
    lines = matrices.mT if turns else _row_major(matrices)
    lines = _aligned(lines) if aligns else lines
    return lines, not turns, _leading_dimension(lines)


def _scale_layout(scales: Tensor) -> tuple[int, ...]:
    batch_stride, row_stride, column_stride = scales.stride()
    return (*scales.shape[1:], row_stride, column_stride, batch_stride)
