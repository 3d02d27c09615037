"""What a decoding step gains from knowing all its layers, so that little comes between them."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from tilewise._torch.models.caches import (
    count_tokens,
    first_static_layer,
    forget_uncounted,
    put_off_counting,
)
from tilewise._torch.models.checking import agree, seeded_on_cpu
from tilewise._torch.models.decoder import FOLLOWING, Attention, DecoderLayer
from tilewise._torch.models.holding import LINEAR_KINDS
from tilewise._torch.models.quantizing import head_of
from tilewise._torch.models.rewriting import rewrite_of

_HAS_PLAIN_DEFAULTS = "_tilewise_has_plain_defaults"


def link_layers(model: nn.Module) -> None:
    for owner in model.modules():
        layers = owner._modules.get("layers")
        if not isinstance(layers, nn.ModuleList):
            continue
        readers = list(map(_first_reader, layers))
        norms = [layer._modules.get("input_layernorm") for layer in layers]
        starts = [*zip(readers, norms, strict=True), (head_of(model), None)]
        for layer, following in zip(layers, starts[1:], strict=True):
            # A wrong guess costs only time. They are no children, so the state dict doesn't change.
            vars(layer).pop(FOLLOWING, None)
            if isinstance(rewrite_of(layer), DecoderLayer) and type(following[0]) in LINEAR_KINDS:
                vars(layer)[FOLLOWING] = following
        if not readers or not all(readers):
            continue
        vars(owner)[_HAS_PLAIN_DEFAULTS] = _has_plain_defaults(owner)
        if _before_step not in owner._forward_pre_hooks.values():
            # Hooks, because `generate` reads the signature of a model's `forward`.
            owner.register_forward_pre_hook(_before_step, with_kwargs=True)
            owner.register_forward_hook(_after_step, with_kwargs=True, always_call=True)


def _first_reader(layer: nn.Module) -> Any:
    attention = getattr(layer, "self_attn", layer)
    rewrite = rewrite_of(attention)
    return attention._modules[rewrite.readers[0]] if isinstance(rewrite, Attention) else None


def _before_step(owner: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A compiler moves the counting for itself, and a layer's hook might look at the counts."""
    forget_uncounted(cache := kwargs.get("past_key_values"))
    if is_compiling() or any(x._forward_hooks or x._forward_pre_hooks for x in owner.layers):
        return None
    put_off_counting(cache)
    if vars(owner).get(_HAS_PLAIN_DEFAULTS) and not args:
        return args, kwargs | _defaults(owner, kwargs)
    return None


def _defaults(owner: Any, kwargs: dict[str, Any]) -> dict[str, Tensor]:
    """The position and the mask of one token in a static cache, in two kernels and not nine."""
    layer = first_static_layer(kwargs.get("past_key_values"))
    given = [x for name in ("input_ids", "inputs_embeds") if (x := kwargs.get(name)) is not None]
    if (
        layer is None
        or [(x.shape[1:2], x.device) for x in given] != [((1,), layer.keys.device)]
        or kwargs.get("attention_mask") is not None
        or kwargs.get("is_causal") is not None
        or (owner.config._attn_implementation, getattr(owner.config, "is_causal", True))
        != ("sdpa", True)
    ):
        return {}
    count = layer.cumulative_length
    seen = torch.arange(layer.max_cache_len, device=count.device) <= count
    defaults = {"attention_mask": seen.expand(len(given[0]), 1, 1, -1)}
    return defaults | (
        {"position_ids": count.view(1, 1)} if kwargs.get("position_ids") is None else {}
    )


class _Spy(nn.Module):
    def __init__(self, calls: list[Any]) -> None:
        super().__init__()
        self.calls = calls

    def forward(self, x: Tensor, *args: Any, past_key_values: Any = None, **kwargs: Any) -> Tensor:
        self.calls.append((x, args, kwargs))
        return x


def _has_plain_defaults(owner: Any) -> bool:
    """Whether `_defaults` changes nothing of what its children are given."""
    from transformers import StaticCache

    def calls_with(kwargs: dict[str, Any]) -> list[Any]:
        twin, spy = copy.copy(owner), _Spy([])
        layers = nn.ModuleList([spy] * len(owner.layers))
        twin._modules = dict.fromkeys(owner._modules, spy) | {"layers": layers}
        type(twin).forward(twin, **kwargs)
        return spy.calls

    with contextlib.suppress(Exception), seeded_on_cpu():
        cache = StaticCache(owner.config, 8)
        for index in range(len(cache.layers)):
            cache.update(*torch.zeros(2, 2, 1, 3, 2), index)
        kwargs = {"inputs_embeds": torch.randn(2, 1, 8), "past_key_values": cache}
        defaults = _defaults(owner, kwargs)
        return bool(defaults) and agree(calls_with(kwargs | defaults), calls_with(kwargs))
    return False


def _after_step(owner: nn.Module, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    count_tokens(kwargs.get("past_key_values"))
