"""The rewrite of a router: a linear layer and a choice, which gives logits, weights and ids."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tilewise._core import InputError
from tilewise._torch.functions import linear
from tilewise._torch.mixture.routing import Rule, route_by
from tilewise._torch.models.checking import MismatchError, agree
from tilewise._torch.models.projecting import has_kernels
from tilewise._torch.models.rewriting import Rewrite, is_under_fsdp, set_rewrite
from tilewise._torch.models.twins import WIDTH, Settings, are_kept, settings_of, trial, twin_of

_CORRECTION = "e_score_correction_bias"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Router(Rewrite):
    title = "router"

    rule: Rule
    settings: Settings = ()
    # Whether they are float32, whatever the input is.
    has_wide_logits: bool = False
    has_wide_weights: bool = False

    def accepts(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> bool:
        is_cast = torch.is_autocast_enabled(x.device.type)
        return not options and x.dim() >= 2 and not is_cast and are_kept(self.settings, module)

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> Any:
        logits = self._logits(module, x.flatten(0, -2))
        dtype = torch.float32 if self.has_wide_weights else x.dtype
        correction = module._buffers.get(_CORRECTION, module._parameters.get(_CORRECTION))
        ids, weights = route_by(logits, correction, Rule(*self.rule[:-1], dtype))
        return logits, weights, ids

    def _logits(self, module: nn.Module, x: Tensor) -> Tensor:
        weight, bias = module._parameters["weight"], module._parameters.get("bias")
        if not self.has_wide_logits:
            return (linear if has_kernels(x) else nn.functional.linear)(x, weight, bias)
        if has_kernels(x):
            logits = torch.mm(x, weight.T, out_dtype=torch.float32)
        else:
            logits = x.float() @ weight.float().T
        return logits if bias is None else logits + bias


def is_router(module: nn.Module) -> bool:
    weight = module._parameters.get("weight")
    return weight is not None and weight.dim() == 2 and not isinstance(module, nn.Linear)


def fuse_router(module: nn.Module) -> None:
    """Or raises MismatchError."""
    if "forward" in vars(module) or is_under_fsdp(module):
        raise MismatchError("its forward is replaced, or FSDP manages its weights")
    with trial():
        router = _matching_router(_narrow_twin(module))
    set_rewrite(module, dataclasses.replace(router, settings=settings_of(module)))


def _narrow_twin(module: nn.Module) -> nn.Module:
    experts = module.weight.shape[0]
    names = [name for name in ("bias", _CORRECTION) if getattr(module, name, None) is not None]
    twin = twin_of(module, {"weight": (experts, WIDTH)} | dict.fromkeys(names, (experts,)))
    # As in a trained router, neither the logits nor the correction decide alone.
    twin.weight.mul_(WIDTH**-0.5)
    if _CORRECTION in names:
        twin._parameters[_CORRECTION].mul_(0.2)
    return twin


def _rules(module: nn.Module, top_k: int) -> Iterator[Rule]:
    def choices(default: Any, *names: str) -> list[Any]:
        values = [getattr(module, name, None) for name in names]
        return list(dict.fromkeys([*(x for x in values if isinstance(x, (int, float))), default]))

    groupings = itertools.product(
        choices(1, "num_group", "n_group"), choices(1, "topk_group"), (2, 1)
    )
    for (groups, top_groups, leaders), scoring, renormalize, scale in itertools.product(
        groupings, ("softmax", "sigmoid"), (True, False), choices(1, "routed_scaling_factor")
    ):
        yield Rule(top_k, scoring, renormalize, float(scale), groups, top_groups, leaders)


def _matching_router(twin: nn.Module) -> Router:
    inputs = [scale * torch.randn(64, WIDTH) for scale in (1, 2)]
    results = [twin.forward(x) for x in inputs]
    if not isinstance(results[0], tuple) or len(results[0]) != 3:
        raise MismatchError("it doesn't give logits, weights and ids")

    def matches(router: Router) -> bool:
        try:
            pairs = ((router.run(twin, x, {}), y) for x, y in zip(inputs, results, strict=True))
            return all(agree(_by_id(*ours), _by_id(*theirs)) for ours, theirs in pairs)
        except InputError:  # The rule doesn't fit the experts.
            return False

    routers = (Router(rule=rule) for rule in _rules(twin, results[0][2].shape[-1]))
    router = next(filter(matches, routers), None)
    # Large logits show a cap on them.
    large = 1e3 * inputs[0]
    if router is None or not agree(router.run(twin, large, {})[0], twin.forward(large)[0]):
        raise MismatchError("it chooses by a rule that the fused router doesn't have")
    twin._parameters.update(
        {name: x if x is None else x.bfloat16() for name, x in twin._parameters.items()}
    )
    logits, weights, _ = twin.forward(inputs[0].bfloat16())
    return dataclasses.replace(
        router,
        has_wide_logits=logits.dtype == torch.float32,
        has_wide_weights=weights.dtype == torch.float32,
    )


def _by_id(logits: Tensor, weights: Tensor, ids: Tensor) -> tuple[Tensor, ...]:
    """The order of a token's slots doesn't matter."""
    ids, order = ids.sort()
    return logits, weights.gather(-1, order), ids
