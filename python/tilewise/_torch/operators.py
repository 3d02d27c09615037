"""torch.ops.tilewise: what autograd, torch.compile, modes and fake tensors see."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import derivatives
from tilewise._torch.activations import ACTIVATIONS
from tilewise._torch.call import Extras, Form, checked_call, new_result_scales, require_tf32
from tilewise._torch.launch import memory_of, run, run_quantizing
from tilewise._torch.observers import NOBODY, is_unobserved, observer_of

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
    read_next: Tensor | None = None,
) -> tuple[Any, ...]:
    form = _linear_form(activation, constant_weight)
    if bias is None and residual is None and read_next is None:
        return form, x, weight
    return form, x, weight, Extras(bias, residual, read_next=read_next)


def scaled_call(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    fast_accumulation: bool,
    residual: Tensor | None = None,
    activation: str | None = None,
    constant_b: bool = False,
    read_next: Tensor | None = None,
) -> tuple[Any, ...]:
    form = Form(
        "tilewise.scaled_matmul",
        out_dtype=out_dtype,
        activation=activation,
        fast_accumulation=fast_accumulation,
        constant_b=constant_b,
    )
    return form, a, b, Extras(bias, residual, a_scales, b_scales, read_next=read_next)


def grouped_call(
    a: Tensor,
    b: Tensor,
    group_rows: Tensor,
    a_scales: Tensor | None,
    b_scales: Tensor | None,
    alignment: int,
    expected_m: int,
    by_offsets: bool = False,
    out_dtype: torch.dtype | None = None,
    activation: str | None = None,
) -> tuple[Any, ...]:
    form = Form(
        "tilewise.grouped_matmul",
        out_dtype=out_dtype,
        activation=activation,
        by_offsets=by_offsets,
        expected_m=expected_m,
        constraints=() if by_offsets else (("group_alignment", alignment),),
    )
    extras = Extras(None, None, a_scales, b_scales, group_rows)
    if by_offsets and a.dtype == torch.float32 and b.dim() == 2:
        return _in_sixteen_bits(form, a, b, extras)
    return form, a, b, extras


def _in_sixteen_bits(form: Form, a: Tensor, b: Tensor, extras: Extras) -> tuple[Any, ...]:
    """Groups along k, for which TF32 has no layout. Three products of halves keep more bits."""
    form = form._replace(out_dtype=checked_call(form, a, b, extras).dtype)
    require_tf32(form)

    def tripled(lines: Tensor, place_of_low: int) -> Tensor:
        parts = [lines.bfloat16()] * 3
        parts[place_of_low] = (lines - parts[0]).bfloat16()
        return torch.stack(parts, 1).flatten(0, 1)

    offsets = extras.group_rows.clamp(0, b.shape[0]) * 3  # type: ignore[union-attr]
    return form, tripled(a.mT, 1).mT, tripled(b, 2), extras._replace(group_rows=offsets)


def run_scaled(*arguments: Any, quantize: bool) -> Any:
    """Takes all of `scaled_call`'s. It goes by the operator if something has to see the call."""
    *tensors, _, _, residual, _, _, read_next = arguments
    if is_unobserved(*tensors, residual):
        return (run_quantizing if quantize else run)(*scaled_call(*arguments))
    operator = ops.scaled_matmul_to_fp8 if quantize else ops.scaled_matmul
    return operator(*arguments[:-1], detached(read_next))


def detached(read_next: Tensor | None) -> Tensor | None:
    """No value depends on it, so autograd must not see it."""
    return read_next.detach() if read_next is not None and read_next.requires_grad else read_next


def linear_product(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    constant_weight: bool,
    read_next: Tensor | None = None,
) -> _core.Product | None:
    """None if it needs a plan, or is wrong."""
    if activation is not None and activation not in ACTIVATIONS:
        return None
    product = _core.linear_product(
        x, weight, bias, residual, activation or "", bool(constant_weight)
    )
    if product is not None and read_next is not None:
        if read_next.device != x.device or read_next.layout != torch.strided:
            return None
        product.read_next(*memory_of(read_next))
    return product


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


def _define_quantizing(name: str, to_call: Callable[..., tuple[Any, ...]]) -> None:
    """The twin of a GEMM's operator that gives E4M3 codes and their scales."""

    def fake(*arguments: Any) -> tuple[Tensor, Tensor]:
        form, a, *rest = to_call(*arguments)
        call = checked_call(form._replace(quantizes=True), a, *rest)
        return call.new_result(), new_result_scales(a, call.shape[:-1], call.shape[-1])

    def refuse(*_: object) -> None:
        raise RuntimeError("a result in FP8 has no gradient; detach the operands")

    signature = str(getattr(ops, name).default._schema).partition("(")[2].removesuffix("Tensor")
    twin = define(
        f"{name}_to_fp8({signature}(Tensor, Tensor)",
        lambda *arguments: run_quantizing(*to_call(*arguments)),
        fake,
        torch.Tag.flexible_layout,
    )
    torch.library.register_autograd(f"tilewise::{twin}", refuse)


def _add_shortcut(operator: Any, product_of: Callable[..., _core.Product | None]) -> None:
    """Compiled code calls the operator, whose way through the dispatcher costs several launches."""
    dispatch, parameters = operator._op, operator._schema.arguments
    least, most = sum(not each.has_default_value() for each in parameters), len(parameters)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if (
            least <= len(arguments) <= most
            and not keywords
            and observer_of(*arguments[:4]) == NOBODY
            and not (derivatives.uses_forward_mode and derivatives.reaches_forward_mode(arguments))
            and (product := product_of(*arguments))
        ):
            return product.launch()
        return dispatch(*arguments, **keywords)

    operator._op = call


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
    "bool constant_weight, Tensor? read_next=None) -> Tensor",
    linear_call,
    derivatives.linear_gradients,
)
_define_gemm(
    "scaled_matmul(Tensor a, Tensor b, Tensor a_scales, Tensor b_scales, Tensor? bias, "
    "ScalarType? out_dtype, bool fast_accumulation, Tensor? residual=None, str? activation=None, "
    "bool constant_b=False, Tensor? read_next=None) -> Tensor",
    scaled_call,
    None,
)
_define_gemm(
    "grouped_matmul(Tensor a, Tensor b, Tensor group_rows, Tensor? a_scales, Tensor? b_scales, "
    "int alignment, SymInt expected_m, bool by_offsets=False, ScalarType? out_dtype=None, "
    "str? activation=None) -> Tensor",
    grouped_call,
    derivatives.grouped_gradients,
)
_define_quantizing("scaled_matmul", scaled_call)
_define_quantizing("grouped_matmul", grouped_call)
_add_shortcut(ops.matmul.default, _core.matmul_product)
_add_shortcut(ops.linear.default, linear_product)
for _operator in (ops.matmul.default, ops.linear.default):
    torch.library.register_vmap(_operator, partial(_mapped, _operator))
