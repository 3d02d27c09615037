"""What a decoding step gains from knowing all its layers, so that little comes between them."""

from __future__ import annotations

from typing import Any

from torch import nn
from torch.compiler import is_compiling

from tilewise._torch.models.caches import count_tokens, forget_uncounted, put_off_counting
from tilewise._torch.models.decoder import FOLLOWING, Attention, DecoderLayer
from tilewise._torch.models.holding import LINEAR_KINDS
from tilewise._torch.models.quantizing import head_of
from tilewise._torch.models.rewriting import rewrite_of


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
        if readers and all(readers) and _before_step not in owner._forward_pre_hooks.values():
            # Hooks, because `generate` reads the signature of a model's `forward`.
            owner.register_forward_pre_hook(_before_step, with_kwargs=True)
            owner.register_forward_hook(_after_step, with_kwargs=True, always_call=True)


def _first_reader(layer: nn.Module) -> Any:
    attention = getattr(layer, "self_attn", layer)
    rewrite = rewrite_of(attention)
    return attention._modules[rewrite.readers[0]] if isinstance(rewrite, Attention) else None


def _before_step(owner: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
    """A compiler moves the counting for itself, and a layer's hook might look at the counts."""
    forget_uncounted(cache := kwargs.get("past_key_values"))
    if not is_compiling() and not any(
        layer._forward_hooks or layer._forward_pre_hooks for layer in owner._modules["layers"]
    ):
        put_off_counting(cache)


def _after_step(owner: nn.Module, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    count_tokens(kwargs.get("past_key_values"))
