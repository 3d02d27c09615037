"""Chooses each token's experts from its logits."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.fused import (
    reject,
    require_one_device,
    require_shape,
    wants_derivatives,
    widened,
)
from tilewise._torch.mixture.planning import (
    FLOAT_TYPES,
    MOST_EXPERTS,
    Plans,
    has_kernels,
    new_tensor,
    packed,
    packed_strides,
    row_stride,
)
from tilewise._torch.observers import has_default_device, is_unobserved, without_mode
from tilewise._torch.operators import define, ops

_LANES = 32


class Rule(NamedTuple):
    top_k: int
    scoring: str = "softmax"
    renormalize: bool = True
    scale: float = 1.0
    groups: int = 1
    top_groups: int = 1
    group_leaders: int = 2
    dtype: torch.dtype = torch.float32


def route(
    logits: Tensor,
    top_k: int,
    *,
    scoring: Literal["softmax", "sigmoid"] = "softmax",
    renormalize: bool = True,
    scale: float = 1.0,
    bias: Tensor | None = None,
    groups: int = 1,
    top_groups: int | None = None,
    group_leaders: int = 2,
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor]:
    """Gives the ids and the weights of each row's best experts, as `moe` takes them.

    The best come first, and of equal experts the first wins. Scores are worked out in float32.

    Args:
        renormalize: Makes each row's weights sum to 1, before `scale` multiplies them.
        bias: Is added to the scores for the choice, but not for the weights.
        groups: The experts are in so many equal runs, and only those in the best `top_groups` can
            be chosen. A group is worth the sum of its best `group_leaders`.
        dtype: Of the weights. The ids are int64.
    """
    top_groups = groups if top_groups is None else top_groups
    rule = Rule(top_k, scoring, renormalize, scale, groups, top_groups, group_leaders, dtype)
    ids, weights = route_by(logits, bias, rule)
    return ids, weights


def route_by(logits: Tensor, bias: Tensor | None, rule: Rule) -> Any:
    if has_default_device():
        return without_mode(route_by, logits, bias, rule)
    if is_unobserved(logits, logits, bias):
        return _run(logits, bias, rule)
    if wants_derivatives(logits):
        return reference(logits, bias, rule)
    return ops.route(logits, bias if bias is None else bias.detach(), *rule)


def _check(logits: Tensor, bias: Tensor | None, rule: Rule) -> None:
    if logits.dim() == 0 or not logits.is_floating_point():
        reject("route", f"logits is {logits.dtype} {list(logits.shape)}; expected rows of floats")
    experts = logits.shape[-1]
    require_shape("route", "bias", bias, experts)
    require_one_device("route", logits, bias=bias)
    if rule.scoring not in ("softmax", "sigmoid"):
        reject("route", f"scoring is {rule.scoring!r}; expected 'softmax' or 'sigmoid'")
    if not rule.dtype.is_floating_point:
        reject("route", f"dtype is {rule.dtype}; expected a floating type")
    if rule.groups < 1 or experts % rule.groups != 0:
        reject("route", f"{experts} experts don't make {rule.groups} equal groups")
    size = experts // rule.groups
    limits = {"top_groups": rule.groups, "top_k": rule.top_groups * size}
    if rule.top_groups < rule.groups:
        limits["group_leaders"] = size
    for name, most in limits.items():
        if not 1 <= getattr(rule, name) <= most:
            reject("route", f"{name} is {getattr(rule, name)}; expected 1 to {most}")


def _best(keys: Tensor, count: int) -> Tensor:
    """`topk` would break ties in any way."""
    return keys.argsort(dim=-1, descending=True, stable=True)[..., :count]


def reference(logits: Tensor, bias: Tensor | None, rule: Rule) -> tuple[Tensor, Tensor]:
    _check(logits, bias, rule)
    logits = widened(logits)
    scores = logits.softmax(-1) if rule.scoring == "softmax" else logits.sigmoid()
    keys = scores if bias is None else scores + bias
    if rule.top_groups < rule.groups:
        grouped = keys.unflatten(-1, (rule.groups, -1))
        worth = grouped.topk(rule.group_leaders).values.sum(-1)
        kept = _best(worth, rule.top_groups).sort().values
        members = torch.arange(grouped.shape[-1], device=keys.device)
        running = (kept[..., None] * grouped.shape[-1] + members).flatten(-2)
        ids = running.gather(-1, _best(keys.gather(-1, running), rule.top_k))
    else:
        # Logits tell apart experts whose scores round to the same.
        ids = _best(logits if bias is None else keys, rule.top_k)
    weights = scores.gather(-1, ids)
    if rule.renormalize:
        weights = weights / (weights.sum(-1, keepdim=True) + 1e-20)
    return ids.contiguous(), (weights * rule.scale).to(rule.dtype).contiguous()


class _Plan(NamedTuple):
    router: Any
    gpu: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    copies: bool


def _make_plan(logits: Tensor, bias: Tensor | None, rule: Rule) -> _Plan | None:
    _check(logits, bias, rule)
    experts = logits.shape[-1]
    bias_type = torch.float32 if bias is None else bias.dtype
    if not (
        has_kernels(logits)
        and {logits.dtype, bias_type, rule.dtype} <= {*FLOAT_TYPES}
        and logits.numel() > 0
        and experts <= MOST_EXPERTS
        and max(rule.top_k, rule.groups) <= _LANES
        and (rule.group_leaders <= 2 or rule.top_groups == rule.groups)
    ):
        return None
    copies = row_stride(logits) is None or (bias is not None and row_stride(bias) is None)
    router = _core.Router(
        gpu=logits.get_device(),
        tokens=logits.numel() // experts,
        experts=experts,
        top_k=rule.top_k,
        is_sigmoid=rule.scoring == "sigmoid",
        renormalize=bool(rule.renormalize),
        scale=rule.scale,
        groups=rule.groups,
        top_groups=rule.top_groups,
        group_leaders=rule.group_leaders,
        logits_type=logits.dtype,
        logits_stride=0 if copies else row_stride(logits),
        bias_type=bias_type,
        weights_type=rule.dtype,
    )
    shape = (*logits.shape[:-1], rule.top_k)
    return _Plan(router, logits.get_device(), shape, packed_strides(shape), copies)


_plans = Plans(_make_plan)


def _run(logits: Tensor, bias: Tensor | None, rule: Rule) -> tuple[Tensor, Tensor]:
    plan = _plans.get(rule, (logits, bias), logits, bias, rule)
    if plan is None:
        return reference(logits, bias, rule)
    router, gpu, shape, strides, copies = plan
    if copies:
        logits, bias = packed(logits), None if bias is None else packed(bias)
    ids = new_tensor(gpu, shape, strides, torch.int64)
    weights = new_tensor(gpu, shape, strides, rule.dtype)
    addresses = ids.data_ptr(), weights.data_ptr(), logits.data_ptr()
    router.run(runtime.current_stream(gpu), *addresses, 0 if bias is None else bias.data_ptr())
    return ids, weights


define(
    "route(Tensor logits, Tensor? bias, int top_k, str scoring, bool renormalize, float scale, "
    "int groups, int top_groups, int group_leaders, ScalarType dtype) -> (Tensor, Tensor)",
    lambda logits, bias, *rule: _run(logits, bias, Rule(*rule)),
    lambda logits, bias, *rule: reference(logits, bias, Rule(*rule)),
    torch.Tag.flexible_layout,
)
