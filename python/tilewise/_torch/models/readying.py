"""Compiles the kernels of a rewritten model that aren't built in, all at once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tilewise._torch import runtime
from tilewise._torch.models import experts
from tilewise._torch.models.holding import LINEAR_KINDS
from tilewise._torch.models.projecting import Gemm, can_finish, has_kernels, joined_weight
from tilewise._torch.models.rewriting import children, rewrite_of
from tilewise._torch.operators import linear_call
from tilewise._torch.quantized.linear import warm_up_quantized
from tilewise._torch.warming import warm_up_call

# A form's kit serves any count of tokens. This counts only if `configure` lets picks be free.
_MOST_TOKENS = 256


def _gemms(module: nn.Module) -> Iterator[Gemm]:
    rewrite = rewrite_of(module)
    if type(module) in LINEAR_KINDS:
        yield Gemm([module])
    elif rewrite is not None and module._modules:
        yield from rewrite.gemms(module)
        for child in children(module, rewrite.called):
            yield from _gemms(child)
    else:
        for child in module.children():
            yield from _gemms(child)


class _Form(NamedTuple):
    """All that decides which kernels a GEMM can need."""

    has_bias: bool
    activation: str | None
    has_residual: bool
    is_chained: bool
    kind: Hashable


def _is_ours(weight: Any) -> bool:
    if isinstance(weight, Tensor):
        return type(weight) in (Tensor, nn.Parameter) and has_kernels(weight)
    return bool(weight.device.type == runtime.DEVICE_TYPE)


def _forms(gemm: Gemm) -> Iterator[tuple[_Form, Any]]:
    """As `project` runs it."""
    layers, activation, has_residual, is_chained = gemm
    weight = joined_weight(layers)
    if weight is None:
        for layer in layers:
            yield from _forms(Gemm([layer]))
        return
    if not can_finish(weight.shape, activation):
        activation, has_residual = None, False
    if isinstance(weight, Tensor):
        kind: Hashable = weight.dtype, weight.device, weight.shape, weight.stride()
    else:
        kind = weight.form, weight.device
    if _is_ours(weight):
        yield _Form(layers[0].bias is not None, activation, has_residual, is_chained, kind), weight


def _ready(form: _Form, weight: Any) -> None:
    has_bias, activation, has_residual, is_chained, _ = form
    if not isinstance(weight, Tensor):
        return warm_up_quantized(
            weight, has_bias, activation, has_residual, _MOST_TOKENS, is_chained
        )
    n, k = weight.shape
    new = partial(torch.empty, dtype=weight.dtype, device="meta")
    blank = torch.empty_strided(weight.shape, weight.stride(), dtype=weight.dtype, device="meta")
    for tokens in (1, _MOST_TOKENS):
        added = new(n) if has_bias else None, new(tokens, n) if has_residual else None
        call = linear_call(new(tokens, k), blank, *added, activation, False)
        warm_up_call(call, weight.get_device(), tokens, is_chained=is_chained)


def ready_kernels(model: nn.Module) -> None:
    """It runs no layer, and keeps no memory."""
    weights = dict(pair for gemm in _gemms(model) for pair in _forms(gemm))
    routed = {
        (type(module), repr(module)): module
        for module in model.modules()
        if experts.is_fused(module)
        and _is_ours(getattr(module.down_proj, "weight", module.down_proj))
    }
    with ThreadPoolExecutor() as threads:
        results = [threads.submit(_ready, *pair) for pair in weights.items()]
        results += [
            threads.submit(experts.warm_up_experts, x, _MOST_TOKENS) for x in routed.values()
        ]
        for result in results:
            result.result()
