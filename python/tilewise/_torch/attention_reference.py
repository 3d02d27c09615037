"""What decode attention computes, in PyTorch's own operators. It never waits for a GPU."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from tilewise._torch.fused import reject, require_one_device, require_shape, widened
from tilewise._torch.norms import normalised

NAME = "decode_attention"
MOST_TOKENS = 8


class Attention(NamedTuple):
    """A call's arguments, in the operator's order."""

    q: Tensor
    k_cache: Tensor
    v_cache: Tensor
    lengths: Tensor | None
    k: Tensor | None
    v: Tensor | None
    pages: Tensor | None
    mask: Tensor | None
    sinks: Tensor | None
    cos: Tensor | None
    sin: Tensor | None
    q_norm: Tensor | None
    k_norm: Tensor | None
    # Of every sequence, where there are no `lengths`. None for the capacity.
    length: int | None
    window: int | None
    scale: float | None
    eps: float
    weight_offset: float

    def capacity(self) -> int:
        size: int = self.k_cache.shape[1]
        return size if self.pages is None else size * self.pages.shape[1]


def check(call: Attention) -> None:
    _check_shapes(call)
    tensors = {name: x for name, x in zip(call._fields, call, strict=True) if isinstance(x, Tensor)}
    require_one_device(NAME, call.q, **tensors)
    if not call.q.is_floating_point():
        reject(NAME, f"q is {call.q.dtype}; expected floats")
    types = {name: [call.q.dtype] for name in ("k_cache", "v_cache", "k", "v")}
    types |= {"lengths": [torch.int32, torch.int64], "pages": [torch.int32], "mask": [torch.bool]}
    for name, allowed in types.items():
        if name in tensors and tensors[name].dtype not in allowed:
            reject(
                NAME, f"{name} is {tensors[name].dtype}; expected {' or '.join(map(str, allowed))}"
            )
    for one, other in ("k", "v"), ("cos", "sin"):
        if (one in tensors) != (other in tensors):
            reject(NAME, f"{one} and {other} go together, but only one is given")
    if call.window is not None and call.window < 1:
        reject(NAME, f"window is {call.window}; expected at least 1, or None")
    if call.lengths is None:
        room = call.capacity() - (0 if call.k is None else call.q.shape[1])
        length = call.capacity() if call.length is None else call.length
        if not 0 <= length <= room:
            reject(NAME, f"lengths is {length}, but the cache has room for 0 to {room}")


def _check_shapes(call: Attention) -> None:
    require_shape(NAME, "q", call.q, None, None, None, None)
    batch, tokens, heads, size = call.q.shape
    if not 1 <= tokens <= MOST_TOKENS:
        reject(NAME, f"q has {tokens} tokens; expected 1 to {MOST_TOKENS}")
    slots = batch if call.pages is None else None
    require_shape(NAME, "k_cache", call.k_cache, slots, None, None, size)
    require_shape(NAME, "v_cache", call.v_cache, *call.k_cache.shape)
    require_shape(NAME, "pages", call.pages, batch, None)
    kv_heads = call.k_cache.shape[2]
    if kv_heads == 0 or heads % kv_heads != 0:
        reject(NAME, f"q has {heads} heads; expected a multiple of the cache's {kv_heads}")
    if batch != 0 and (call.capacity() == 0 or call.k_cache.shape[0] == 0):
        reject(NAME, "the cache has room for no tokens")
    if call.lengths is not None and call.lengths.dim() != 0:
        require_shape(NAME, "lengths", call.lengths, (batch, 1))
    for name, new in ("k", call.k), ("v", call.v):
        require_shape(NAME, name, new, batch, tokens, kv_heads, size)
    for name, table in ("cos", call.cos), ("sin", call.sin):
        require_shape(NAME, name, table, (batch, 1), tokens, size)
    if call.cos is not None and size % 2 != 0:
        reject(NAME, f"a head has {size} values; expected an even number, to rotate")
    require_shape(NAME, "q_norm", call.q_norm, size)
    require_shape(NAME, "k_norm", call.k_norm, size)
    require_shape(NAME, "mask", call.mask, (batch, 1), (tokens, 1), None)
    require_shape(NAME, "sinks", call.sinks, heads)


def _prepared(call: Attention, x: Tensor, norm: Tensor | None) -> Tensor:
    wide = widened(x)
    if norm is not None:
        wide = normalised(wide, norm, call.eps, call.weight_offset)
    if call.cos is not None and call.sin is not None:
        first, second = wide.chunk(2, -1)
        wide = wide * call.cos[:, :, None] + torch.cat((-second, first), -1) * call.sin[:, :, None]
    return wide.to(x.dtype)


class _Places(NamedTuple):
    """Where tokens are in the cache. Those that are nowhere get a place that is safe to read."""

    slots: Tensor
    offsets: Tensor
    exist: Tensor

    @staticmethod
    def of(call: Attention, positions: Tensor) -> _Places:
        count, size = call.k_cache.shape[:2]
        inside = positions.clamp(max=call.capacity() - 1)
        if call.pages is None:
            slots = torch.arange(count, device=positions.device)[:, None].expand_as(positions)
        else:
            slots = call.pages.gather(1, inside // size).long()
        real = slots.clamp(0, count - 1)
        return _Places(real, inside % size, (inside == positions) & (real == slots))

    def read(self, cache: Tensor, wanted: Tensor) -> Tensor:
        return cache[self.slots, self.offsets].where((self.exist & wanted)[..., None, None], 0)

    def write(self, cache: Tensor, new: Tensor) -> None:
        slots, offsets, exist = (x.flatten() for x in self)
        new = new.flatten(0, 1).where(exist[:, None, None], cache[slots, offsets])
        # A token that is nowhere repeats another's write, so that no two disagree.
        which = torch.arange(len(exist), device=exist.device).where(exist, exist.int().argmax())
        cache[slots[which], offsets[which]] = new[which]


def _visible(call: Attention, queries: Tensor, keys: Tensor) -> Tensor:
    """From positions (batch, tokens) and (batch, keys), to (batch, tokens, keys)."""
    distances = queries[:, :, None] - keys[:, None]
    visible = distances >= 0
    if call.window is not None:
        visible = visible & (distances < call.window)
    if call.mask is not None:
        width = call.mask.shape[2]
        padded = torch.nn.functional.pad(call.mask, (0, 1)).expand(*queries.shape, -1)
        visible = visible & padded.gather(2, keys.clamp(max=width)[:, None].expand_as(visible))
    return visible


def _attend(call: Attention, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    batch, tokens, heads, size = call.q.shape
    q = widened(_prepared(call, call.q, call.q_norm)).unflatten(2, (keys.shape[2], -1))
    scores = torch.einsum("bthgd,bshd->bthgs", q, widened(keys)).flatten(2, 3)
    scores = scores * (size**-0.5 if call.scale is None else call.scale)
    scores = scores.masked_fill(~visible[:, :, None], -torch.inf)
    # Without sinks, this takes all the weight only where nothing is visible.
    sinks = scores.new_full((heads,), torch.finfo(scores.dtype).min)
    if call.sinks is not None:
        sinks = sinks.maximum(call.sinks.to(scores.dtype))
    weights = torch.cat((scores, sinks[:, None].expand(batch, tokens, -1, -1)), -1).softmax(-1)
    weights = weights[..., :-1].unflatten(2, (keys.shape[2], -1))
    return torch.einsum("bthgs,bshd->bthgd", weights, widened(values)).flatten(2, 3)


def reference(call: Attention) -> Tensor:
    check(call)
    q = call.q
    batch, tokens = q.shape[:2]
    if q.numel() == 0:
        return q.new_empty(q.shape)
    longest = call.capacity() if call.length is None else call.length
    if call.lengths is None:
        lengths = torch.full((batch, 1), longest, device=q.device)
    else:
        lengths = call.lengths.long().clamp(0, longest).reshape(-1, 1).expand(batch, 1)
    queries = lengths + torch.arange(tokens, device=q.device) - (tokens if call.k is None else 0)
    positions = torch.arange(longest, device=q.device).expand(batch, -1)

    wanted = positions < lengths
    if call.window is not None:
        wanted = wanted & (positions > queries[:, :1] - call.window)
    old = _Places.of(call, positions)
    keys, values = old.read(call.k_cache, wanted), old.read(call.v_cache, wanted)
    visible = _visible(call, queries, positions) & wanted[:, None]
    if call.k is not None and call.v is not None:
        k = _prepared(call, call.k, call.k_norm)
        keys, values = torch.cat((keys, k), 1), torch.cat((values, call.v), 1)
        visible = torch.cat((visible, _visible(call, queries, queries)), 2)
        new = _Places.of(call, queries)
        new.write(call.k_cache, k)
        new.write(call.v_cache, call.v)
    if q.is_meta:  # Autocast doesn't know that device.
        return q.new_empty(q.shape)
    with torch.autocast(q.device.type, enabled=False):
        return _attend(call, keys, values, visible).to(q.dtype).contiguous()
