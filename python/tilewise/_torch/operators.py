"""torch.ops.tilewise: what autograd, torch.compile, modes and fake tensors see."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import derivatives
from tilewise._torch.call import Extras, Form, checked_call
from tilewise._torch.launch import run
from tilewise._torch.observers import NOBODY, observer_of

ops = torch.ops.tilewise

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


def _sum_by_group(a: Tensor, b: Tensor, group_rows: Tensor, groups: int, alignment: int) -> Tensor:
    """Each contiguous group's aᵀ · b. It waits for the GPU, to learn where the groups are."""
    real = (group_rows >= 0) & (group_rows < groups)
    a, b = a.where(real[:, None], 0), b.where(real[:, None], 0)
    sums = a.new_zeros(groups, a.shape[1], b.shape[1])
    of_blocks = group_rows.where(real, -1).view(-1, alignment).amax(1)
    owners, counts = of_blocks.cpu().unique_consecutive(return_counts=True)
    end = 0
    for group, count in zip(owners.tolist(), counts.tolist(), strict=True):
        rows = slice(end, end := end + count * alignment)
        if group >= 0:
            run(MATMUL, a[rows].mT, b[rows], Extras(residual=sums[group]), sums[group])
    return sums


def define(schema: str, real: Callable[..., Any], fake: Callable[..., Any], *tags: Any) -> str:
    """Registers an operator for every device, so that a wrong one gets our own message."""
    name, _, signature = schema.partition("(")
    tags = (torch.Tag.pt2_compliant_tag, *tags)
    torch.library.define(f"tilewise::{name}", f"({signature}", tags=tags)
    torch.library.impl(f"tilewise::{name}", "default", real)
    torch.library.register_fake(f"tilewise::{name}", fake)
    return name


def _define_gemm(schema: str, to_call: Callable[..., tuple[Any, ...]], gradients: Any) -> None:
    name = define(
        schema,
        lambda *arguments: run(*to_call(*arguments)),
        lambda *arguments: checked_call(*to_call(*arguments)).new_result(),
        # Held to exact strides, Inductor would compute an operand anew for each GEMM that reads it.
        torch.Tag.flexible_layout,
    )
    derivatives.register_derivatives(name, gradients)


def _add_shortcut(operator: Any, product_of: Callable[..., _core.Product | None]) -> None:
    """Compiled code calls the operator, whose way through the dispatcher costs several launches."""
    dispatch, count = operator._op, len(operator._schema.arguments)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if (
            len(arguments) == count
            and observer_of(*arguments[:3]) == NOBODY
            and not (derivatives.uses_forward_mode and derivatives.reaches_forward_mode(arguments))
            and (product := product_of(*arguments))
        ):
            return product.launch()
        return dispatch(*arguments, **keywords)

    operator._op = call


def _linear_product(
    x: Tensor, weight: Tensor, bias: Any, residual: Any, activation: Any, constant_weight: bool
) -> _core.Product | None:
    if residual is None and activation is None:
        return _core.linear_product(x, weight, bias, bool(constant_weight))
    return None


def _mapped(operator: Any, info: Any, axes: Any, a: Tensor, b: Tensor, *rest: Any) -> Any:
    """Under vmap. If only `a` varies, and `b` is one matrix, its values are just more rows."""
    if all(axis is None for axis in axes[1:]) and b.dim() <= 2:
        return operator(a.movedim(axes[0], 0), b, *rest), 0
    arguments = list(zip((a, b, *rest), axes, strict=True))
    results = [
        operator(*(x if axis is None else x.select(axis, i) for x, axis in arguments))
        for i in range(info.batch_size)
    ]
    return torch.stack(results), 0


_define_gemm("matmul(Tensor a, Tensor b) -> Tensor", matmul_call, derivatives.matmul_gradients)
_define_gemm(
    "linear(Tensor x, Tensor weight, Tensor? bias, Tensor? residual, str? activation, "
    "bool constant_weight) -> Tensor",
    linear_call,
    derivatives.linear_gradients,
)
_define_gemm(
    "scaled_matmul(Tensor a, Tensor b, Tensor a_scales, Tensor b_scales, Tensor? bias, "
    "ScalarType? out_dtype, bool fast_accumulation) -> Tensor",
    scaled_call,
    None,
)
_define_gemm(
    "grouped_matmul(Tensor a, Tensor b, Tensor group_rows, Tensor? a_scales, Tensor? b_scales, "
    "int alignment, SymInt expected_m) -> Tensor",
    grouped_call,
    derivatives.grouped_gradients,
)
define(
    "sum_by_group(Tensor a, Tensor b, Tensor group_rows, SymInt groups, int alignment) -> Tensor",
    _sum_by_group,
    lambda a, b, group_rows, groups, alignment: a.new_empty(groups, a.shape[1], b.shape[1]),
    *([torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []),
)
derivatives.register_derivatives("sum_by_group", derivatives.sum_by_group_gradients)
_add_shortcut(ops.matmul.default, _core.matmul_product)
_add_shortcut(ops.linear.default, _linear_product)
for _operator in (ops.matmul.default, ops.linear.default):
    torch.library.register_vmap(_operator, partial(_mapped, _operator))
