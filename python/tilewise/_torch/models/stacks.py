"""What a decoding step gains from knowing all its layers, so that little comes between them."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from tilewise._torch.models.caches import (
    count_tokens,
    first_static_layer,
    forget_uncounted,
    is_empty,
    put_off_counting,
)
from tilewise._torch.models.checking import agree, seeded_on_cpu
from tilewise._torch.models.decoder import FOLLOWING, Attention, DecoderLayer
from tilewise._torch.models.holding import LINEAR_KINDS
from tilewise._torch.models.quantizing import head_of
from tilewise._torch.models.rewriting import ONLY_CAUSAL, rewrite_of

_HAS_PLAIN_DEFAULTS = "_tilewise_has_plain_defaults"
_DROPS_MASKS = "_tilewise_drops_masks"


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
        vars(owner)[_DROPS_MASKS] = _drops_masks(owner)
        if _before_step not in owner._forward_pre_hooks.values():
            # Hooks, because `generate` reads the signature of a model's `forward`.
            owner.register_forward_pre_hook(_before_step, with_kwargs=True)
            owner.register_forward_hook(_after_step, with_kwargs=True, always_call=True)


def is_fused_stack(module: nn.Module) -> bool:
    return _DROPS_MASKS in vars(module) and all(
        isinstance(rewrite_of(layer), DecoderLayer) for layer in module.layers
    )


def _has_hooked_layers(owner: Any) -> bool:
    return any(x._forward_hooks or x._forward_pre_hooks for x in owner.layers)


def _first_reader(layer: nn.Module) -> Any:
    attention = getattr(layer, "self_attn", layer)
    rewrite = rewrite_of(attention)
    return attention._modules[rewrite.readers[0]] if isinstance(rewrite, Attention) else None


def _before_step(owner: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A compiler moves the counting for itself, and a layer's hook might look at the counts."""
    forget_uncounted(cache := kwargs.get("past_key_values"))
    if is_compiling():
        is_causal = vars(owner).get(_DROPS_MASKS) and not args and _is_lone_prompt(owner, kwargs)
        return (args, kwargs | {ONLY_CAUSAL: True}) if is_causal else None
    if _has_hooked_layers(owner):
        return None
    put_off_counting(cache)
    if vars(owner).get(_HAS_PLAIN_DEFAULTS) and not args:
        return args, kwargs | _defaults(owner, kwargs)
    return None


def has_default_mask(config: Any, kwargs: dict[str, Any]) -> bool:
    return bool(
        kwargs.get("attention_mask") is None
        and kwargs.get("is_causal") is None
        and config._attn_implementation == "sdpa"
        and getattr(config, "is_causal", True)
    )


def _is_lone_prompt(owner: Any, kwargs: dict[str, Any]) -> bool:
    """transformers gives such a one no mask, but for when it is compiled.

    With a mask, attention computes the hidden half too, and from a copy of the keys for each head.
    """
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    given = [name for name, x in kwargs.items() if isinstance(x, Tensor)]
    if given not in (["input_ids"], ["inputs_embeds"]):
        return False
    tokens = kwargs[given[0]].shape[1]
    spans = [getattr(owner.config, x, None) for x in ("sliding_window", "attention_chunk_size")]
    return bool(
        tokens > 1
        and has_default_mask(owner.config, kwargs)
        and is_empty(kwargs.get("past_key_values"))
        and all(span is None or statically_known_true(tokens < span) for span in spans)
        and is_fused_stack(owner)
        and not _has_hooked_layers(owner)
    )


def _defaults(owner: Any, kwargs: dict[str, Any]) -> dict[str, Tensor]:
    """The position and the mask of one token in a static cache, in two kernels and not nine."""
    layer = first_static_layer(kwargs.get("past_key_values"))
    given = [x for name in ("input_ids", "inputs_embeds") if (x := kwargs.get(name)) is not None]
    if (
        layer is None
        or [(x.shape[1:2], x.device) for x in given] != [((1,), layer.keys.device)]
        or not has_default_mask(owner.config, kwargs)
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


def _calls_of_children(owner: Any, kwargs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """Those of its layers, and those of the others."""
    twin, layer, other = copy.copy(owner), _Spy([]), _Spy([])
    layers = nn.ModuleList([layer] * len(owner.layers))
    twin._modules = dict.fromkeys(owner._modules, other) | {"layers": layers}
    type(twin).forward(twin, **kwargs)
    return layer.calls, other.calls


def _drops_masks(owner: Any) -> bool:
    """Whether its layers get no mask for a lone prompt, if it isn't compiled."""
    with contextlib.suppress(Exception), seeded_on_cpu():
        prompt = {"inputs_embeds": torch.randn(2, 3, 8), ONLY_CAUSAL: True}
        calls, _ = _calls_of_children(owner, prompt)
        return bool(calls) and all(kwargs["attention_mask"] is None for *_, kwargs in calls)
    return False


@contextlib.contextmanager
def trial_cache(config: Any) -> Iterator[Any]:
    """A static one on the CPU, with 3 of 8 tokens for each of 2 sequences."""
    from transformers import StaticCache

    with seeded_on_cpu():
        cache = StaticCache(config, 8)
        for index in range(len(cache.layers)):
            cache.update(*torch.zeros(2, 2, 1, 3, 2), index)
        yield cache


def _has_plain_defaults(owner: Any) -> bool:
    """Whether `_defaults` changes nothing of what its children are given."""
    with contextlib.suppress(Exception), trial_cache(owner.config) as cache:
        kwargs = {"inputs_embeds": torch.randn(2, 1, 8), "past_key_values": cache}
        defaults = _defaults(owner, kwargs)
        calls = [_calls_of_children(owner, each) for each in (kwargs | defaults, kwargs)]
        return bool(defaults) and agree(*calls)
    return False


def _after_step(owner: nn.Module, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    count_tokens(kwargs.get("past_key_values"))


STEP_HOOKS = _before_step, _after_step
