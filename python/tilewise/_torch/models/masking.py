"""The mask that `generate` makes for each token while the GPU waits, in four kernels."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilewise._torch.models.caches import first_static_layer
from tilewise._torch.models.checking import agree
from tilewise._torch.models.stacks import has_default_mask, trial_cache

_ENTRY = "create_masks_for_generate"


def shorten_masking(model: Any) -> None:
    """If the model has no way of its own, and ours gives transformers' masks."""
    if hasattr(model, _ENTRY):
        return
    with contextlib.suppress(Exception), trial_cache(model.config) as cache:
        from transformers.masking_utils import create_masks_for_generate

        given = {
            "config": model.config,
            "inputs_embeds": torch.empty(2, 1, 0),
            "attention_mask": torch.tensor([[0, 1, 1, 1, 1], [1, 0, 1, 1, 0]]),
            "past_key_values": cache,
        }
        expected = create_masks_for_generate(**given)
        ours = partial(_masks, tuple(expected) if isinstance(expected, dict) else ())
        if first_static_layer(cache) is not None and agree(ours(**given), expected):
            setattr(model, _ENTRY, ours)


def _masks(kinds: tuple[str, ...], config: Any, inputs_embeds: Tensor, **given: Any) -> Any:
    """`kinds` are the layers' types, if the model takes a mask for each."""
    padding, layer = given.get("attention_mask"), first_static_layer(given.get("past_key_values"))
    known = ("attention_mask", "past_key_values", "position_ids", "is_first_iteration")
    if (
        layer is None
        or not isinstance(padding, Tensor)
        or padding.dim() != 2
        or inputs_embeds.shape[:2] != (len(padding), 1)
        or padding.shape[1] > layer.max_cache_len
        or not padding.device == inputs_embeds.device == layer.cumulative_length.device
        or any(value is not None for name, value in given.items() if name not in known)
        or not has_default_mask(config, {})
    ):
        from transformers.masking_utils import create_masks_for_generate

        return create_masks_for_generate(config, inputs_embeds, **given)
    batch, length = padding.shape
    mask = padding.new_zeros(batch, layer.max_cache_len, dtype=torch.bool)
    seen = torch.arange(length, device=padding.device) <= layer.cumulative_length
    torch.logical_and(padding, seen, out=mask[:, :length])
    mask = mask.view(batch, 1, 1, -1)
    return dict.fromkeys(kinds, mask) if kinds else mask
