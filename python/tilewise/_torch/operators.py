"""torch.ops.tilewise: what autograd, torch.compile and fake tensors see."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from tilewise._torch.call import Extras, Form, checked_call
from tilewise._torch.launch import run

ops = torch.ops.tilewise
Gradients = tuple[Tensor | None, ...]

MATMUL = Form("tilewise.matmul")

# Each of these turns an operator's arguments into those of `run` and `checked_call`.


def matmul_call(a: Tensor, b: Tensor) -> tuple[Any, ...]:
    return MATMUL, a, b


@cache
def _linear_form(activation: str | None, constant: bool) -> Form:
    return Form("tilewise.linear", b_transposed=True, activation=activation, constant_b=constant)


def linear_call(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    constant_weight: bool,
) -> tuple[Any, ...]:
    form = _linear_form(activation, constant_weight)
    if bias is None and residual is None:
        return form, x, weight
    return form, x, weight, Extras(bias, residual)


def scaled_call(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    fast_accumulation: bool,
) -> tuple[Any, ...]:
    form = Form("tilewise.scaled_matmul", out_dtype=out_dtype, fast_accumulation=fast_accumulation)
    return form, a, b, Extras(bias, None, a_scales, b_scales)


def grouped_call(
    a: Tensor,
    b: Tensor,
    group_rows: Tensor,
    a_scales: Tensor | None,
    b_scales: Tensor | None,
    alignment: int,
    expected_m: int,
) -> tuple[Any, ...]:
    constraints = (("group_alignment", alignment),)
    form = Form("tilewise.grouped_matmul", expected_m=expected_m, constraints=constraints)
    return form, a, b, Extras(None, None, a_scales, b_scales, group_rows)


def _as_rows(tensor: Tensor) -> Tensor:
    return tensor[None] if tensor.dim() == 1 else tensor.flatten(0, -2)


def _matmul_gradients(needed: tuple[bool, ...], grad: Tensor, a: Tensor, b: Tensor) -> Gradients:
    left = a[None] if a.dim() == 1 else a
    right = b[:, None] if b.dim() == 1 else b
    grad = grad.unsqueeze(-1) if b.dim() == 1 else grad
    grad = grad.unsqueeze(-2) if a.dim() == 1 else grad
    a_grad = b_grad = None
    if needed[0]:
        a_grad = ops.matmul(grad, right.mT).sum_to_size(left.shape).reshape(a.shape)
    if needed[1]:
        if right.dim() == 2:  # The sum over the batch is then part of the GEMM.
            left, grad = _as_rows(left), _as_rows(grad)
        b_grad = ops.matmul(left.mT, grad).sum_to_size(right.shape).reshape(b.shape)
    return a_grad, b_grad


def _linear_gradients(
    needed: tuple[bool, ...],
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    constant_weight: bool,
) -> Gradients:
    if activation is not None:
        raise RuntimeError(
            "torch.ops.tilewise.linear keeps nothing from before its activation; "
            "call tilewise.linear, which does when a gradient is needed"
        )
    return (
        ops.matmul(grad, weight) if needed[0] else None,
        ops.matmul(_as_rows(grad).mT, _as_rows(x)) if needed[1] else None,
        grad.sum_to_size(bias.shape) if bias is not None and needed[2] else None,
        grad.sum_to_size(residual.shape) if residual is not None and needed[3] else None,
    )


def _no_fp8_gradients(*_: object) -> Gradients:
    raise RuntimeError("a GEMM of FP8 operands has no gradient; detach them and their scales")


def _grouped_gradients(
    needed: tuple[bool, ...],
    grad: Tensor,
    a: Tensor,
    b: Tensor,
    group_rows: Tensor,
    a_scales: Tensor | None,
    b_scales: Tensor | None,
    alignment: int,
    expected_m: int,
) -> Gradients:
    if a_scales is not None:
        return _no_fp8_gradients()
    if a.dim() == 2:
        real = ((group_rows >= 0) & (group_rows < b.shape[0]))[:, None]
    else:
        real = (torch.arange(a.shape[1], device=a.device) < group_rows[:, None])[:, :, None]
    a_grad = b_grad = None
    if needed[0]:
        a_grad = ops.grouped_matmul(grad, b.mT, group_rows, None, None, alignment, expected_m)
        a_grad = a_grad.where(real, 0)
    if needed[1] and a.dim() == 2:
        b_grad = ops.sum_by_group(a, grad, group_rows, b.shape[0])
    elif needed[1]:
        b_grad = ops.matmul(a.where(real, 0).mT, grad.where(real, 0))
    return a_grad, b_grad


def _sum_by_group(a: Tensor, grad: Tensor, group_rows: Tensor, groups: int) -> Tensor:
    """Each contiguous group's aᵀ · grad. It waits for the GPU, to learn where the groups are."""
    sums = a.new_zeros(groups, a.shape[1], grad.shape[1])
    owners, counts = group_rows.cpu().unique_consecutive(return_counts=True)
    end = 0
    for group, count in zip(owners.tolist(), counts.tolist(), strict=True):
        rows = slice(end, end := end + count)
        if 0 <= group < groups:
            run(MATMUL, a[rows].mT, grad[rows], Extras(residual=sums[group]), sums[group])
    return sums


def define(schema: str, real: Callable[..., Any], fake: Callable[..., Any], *tags: Any) -> str:
    """Registers an operator for every device, so that a wrong one gets our own message."""
    name, _, signature = schema.partition("(")
    name = f"tilewise::{name}"
    torch.library.define(name, f"({signature}", tags=(torch.Tag.pt2_compliant_tag, *tags))
    torch.library.impl(name, "default", real)
    torch.library.register_fake(name, fake)
    return name


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    """Keeps an operand's values only for the other's gradient. Of the rest, a shape will do."""
    a, b = inputs[:2]
    is_needed = {0: b.requires_grad, 1: a.requires_grad}
    kept: list[Tensor | None] = []
    for place, x in enumerate(inputs):
        if not isinstance(x, Tensor):
            kept.append(None)
        elif is_needed.get(place, not x.is_floating_point()):
            kept.append(x)
        else:
            kept.append(x.new_empty(()).expand(x.shape))
    ctx.save_for_backward(*kept)
    ctx.others = [None if isinstance(x, Tensor) else x for x in inputs]


def _define_gemm(
    schema: str, to_call: Callable[..., tuple[Any, ...]], gradients: Callable[..., Gradients]
) -> None:
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        saved = zip(ctx.saved_tensors, ctx.others, strict=True)
        inputs = [other if tensor is None else tensor for tensor, other in saved]
        found = gradients(ctx.needs_input_grad, grad, *inputs)
        return found + (None,) * (len(inputs) - len(found))

    name = define(
        schema,
        lambda *arguments: run(*to_call(*arguments)),
        lambda *arguments: checked_call(*to_call(*arguments)).new_result(),
    )
    torch.library.register_autograd(name, backward, setup_context=_save_inputs)


_define_gemm("matmul(Tensor a, Tensor b) -> Tensor", matmul_call, _matmul_gradients)
_define_gemm(
    "linear(Tensor x, Tensor weight, Tensor? bias, Tensor? residual, str? activation, "
    "bool constant_weight) -> Tensor",
    linear_call,
    _linear_gradients,
)
_define_gemm(
    "scaled_matmul(Tensor a, Tensor b, Tensor a_scales, Tensor b_scales, Tensor? bias, "
    "ScalarType? out_dtype, bool fast_accumulation) -> Tensor",
    scaled_call,
    _no_fp8_gradients,
)
_define_gemm(
    "grouped_matmul(Tensor a, Tensor b, Tensor group_rows, Tensor? a_scales, Tensor? b_scales, "
    "int alignment, SymInt expected_m) -> Tensor",
    grouped_call,
    _grouped_gradients,
)
define(
    "sum_by_group(Tensor a, Tensor grad, Tensor group_rows, SymInt groups) -> Tensor",
    _sum_by_group,
    lambda a, grad, group_rows, groups: a.new_empty(groups, a.shape[1], grad.shape[1]),
    *([torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []),
)
