"""Runs a GEMM under DeepGEMM's settings, directly or as an operator."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from tilewise._torch.call import Extras, Form, checked_call
from tilewise._torch.functions import number
from tilewise._torch.launch import run
from tilewise._torch.observers import is_unobserved
from tilewise._torch.operators import define, ops
from tilewise._torch.warming import warm_up_call
from tilewise.deep_gemm import _settings


def launch(
    name: str, tensors: tuple[Any, ...], alpha: float, expected_m: int, block: tuple[int, int]
) -> None:
    """The tensors are d, a, b, c, the two scales and the groups' rows. `block` is b's scales'."""
    others = (name, number(alpha), number(expected_m), *block)
    if is_unobserved(*tensors):
        _run(*tensors, *others)
    else:
        # As in DeepGEMM, autograd sees nothing.
        with torch.no_grad():
            ops.deep_gemm(*tensors, *others)


@lru_cache(maxsize=1024)
def _form(
    name: str,
    dtype: torch.dtype,
    alpha: float,
    expected_m: int,
    block: tuple[int, int],
    constraints: Any,
) -> Form:
    return Form(
        f"deep_gemm.{name}",
        b_transposed=True,
        out_dtype=dtype,
        alpha=alpha,
        scale_block=block,
        by_offsets=name.startswith("k_grouped_bf16"),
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
    columns: int = 128,
    depth: int = 128,
) -> tuple[Any, ...]:
    form = _form.__wrapped__ if isinstance(expected_m, torch.SymInt) else _form
    return (
        form(name, d.dtype, alpha, expected_m, (columns, depth), _settings.constraints),
        a,
        b,
        Extras(None, c, a_scales, b_scales, group_rows),
        d,
    )


def _run(*arguments: Any) -> None:
    if _settings.only_compiles:
        _compile(*_call(*arguments))
    else:
        run(*_call(*arguments))


def _compile(form: Form, a: Tensor, b: Tensor, extras: Extras, d: Tensor) -> None:
    """Readies all rows up to a power of two at once, since servers ask for each count in turn."""
    most = 1 << (a.shape[-2] - 1).bit_length()
    operands = a.dtype, a.stride(-1), b.shape, b.stride(), extras.residual is None, d.device
    kind = form._replace(expected_m=0), most, operands
    if a.numel() and kind not in _settings.compiled:
        warm_up_call((form, a, b, extras, d), d.get_device(), most)
        _settings.compiled.add(kind)


def _check(*arguments: Any) -> None:
    checked_call(*_call(*arguments))


define(
    "deep_gemm(Tensor(a!) d, Tensor a, Tensor b, Tensor? c, Tensor? a_scales, Tensor? b_scales, "
    "Tensor? group_rows, str name, float alpha, SymInt expected_m, int columns=128, "
    "int depth=128) -> ()",
    _run,
    _check,
)
