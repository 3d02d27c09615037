"""Attention of a few new tokens over a cache."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch.attention_reference import Attention, check, reference
from tilewise._torch.fused import is_for_operator
from tilewise._torch.observers import has_default_device, is_unobserved, without_mode
from tilewise._torch.operators import define, ops

_NEW_KEYS = Attention._fields.index("k")


def _run(*arguments: Any) -> Tensor:
    result = _core.decode_attention(*arguments)
    if result is None:
        return reference(Attention(*arguments))
    if arguments[_NEW_KEYS] is not None:
        torch.autograd.graph.increment_version(arguments[1:3])
    return result


def _fake(*arguments: Any) -> Tensor:
    call = Attention(*arguments)
    check(call)
    return call.q.new_empty(call.q.shape)


def _attend(tensors: tuple[Any, ...], *numbers: Any) -> Tensor:
    if has_default_device():
        return without_mode(_attend, tensors, *numbers)
    if is_unobserved(*tensors):
        return _run(*tensors, *numbers)
    if is_for_operator(*tensors):
        return ops.decode_attention(*tensors, *numbers)
    return reference(Attention(*tensors, *numbers))


def decode_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    lengths: Tensor | int | None = None,
    *,
    k: Tensor | None = None,
    v: Tensor | None = None,
    pages: Tensor | None = None,
    mask: Tensor | None = None,
    scale: float | None = None,
    window: int | None = None,
    sinks: Tensor | None = None,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    q_norm: Tensor | None = None,
    k_norm: Tensor | None = None,
    eps: float = 1e-6,
    weight_offset: float = 0.0,
) -> Tensor:
    """Causal attention of `q` (batch, tokens, heads, size), with 1 to 8 tokens.

    Args:
        k_cache, v_cache: (batch, capacity, kv_heads, size), or with `pages` (pages, page size,
            kv_heads, size).
        lengths: How many tokens each sequence's cache holds on entry. By default it is full.
        k, v: New tokens (batch, tokens, kv_heads, size), which are written after those. Without
            them, the queries belong to the cache's last tokens.
        pages: Each sequence's pages, as int32 (batch, most pages).
        mask: Whether each token may see each position, as bool (batch or 1, tokens or 1, keys).
        scale: Of the scores; by default 1 / √size.
        window: How many of the latest positions a token sees, its own included.
        sinks: A score for each head, which joins the softmax but has no value.
        cos, sin: (batch or 1, tokens, size). They rotate each half of `q` and `k` with the other.
        q_norm, k_norm: Weights of an `rms_norm` over each head, which comes before the rotation
            and takes `eps` and `weight_offset`.
    """
    each, length = (lengths, None) if isinstance(lengths, Tensor) else (None, lengths)
    tensors = q, k_cache, v_cache, each, k, v, pages, mask, sinks, cos, sin, q_norm, k_norm
    return _attend(tensors, length, window, scale, eps, weight_offset)


define(
    "decode_attention(Tensor q, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor? lengths, "
    "Tensor? k, Tensor? v, Tensor? pages, Tensor? mask, Tensor? sinks, Tensor? cos, Tensor? sin, "
    "Tensor? q_norm, Tensor? k_norm, SymInt? length, SymInt? window, float? scale, float eps, "
    "float weight_offset) -> Tensor",
    _run,
    _fake,
    torch.Tag.flexible_layout,
)
