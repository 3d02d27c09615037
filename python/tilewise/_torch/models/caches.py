"""Finds the place of one new token in transformers' caches, for attention's kernel to write.

This relies on the insides of their layers, so each kind is first tried against its own `update`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_compiling

from tilewise._torch.models.checking import agree

# A growing cache is copied once in this many tokens, where transformers copies it for each.
_HEADROOM = 128
_ROOM = "_tilewise_room"
_UNCOUNTED = "_tilewise_uncounted"


class Slot(NamedTuple):
    # As [batch, capacity, heads, head size].
    keys: Tensor
    values: Tensor
    # How many tokens come before the new one. A tensor is the cache's counter.
    position: Tensor | int

    def close(self, cache: Any = None) -> None:
        if not isinstance(self.position, Tensor):
            return
        uncounted = None if is_compiling() else getattr(cache, _UNCOUNTED, None)
        if uncounted is None:
            self.position.add_(1)
        else:
            uncounted[id(self.position)] = self.position


def put_off_counting(cache: Any) -> None:
    """Until `count_tokens`. A layer's own kernel for that would break the dependent launches."""
    if type(cache) in _plain_caches:
        setattr(cache, _UNCOUNTED, {})


def forget_uncounted(cache: Any) -> None:
    """Those of a step that was interrupted, after which the cache may have been reset."""
    if getattr(cache, _UNCOUNTED, None) is not None:
        delattr(cache, _UNCOUNTED)


def count_tokens(cache: Any) -> None:
    if (uncounted := getattr(cache, _UNCOUNTED, None)) is not None:
        delattr(cache, _UNCOUNTED)
        if uncounted:
            torch._foreach_add_(list(uncounted.values()), 1)


def _static_slot(layer: Any) -> Slot:
    return Slot(layer.keys.transpose(1, 2), layer.values.transpose(1, 2), layer.cumulative_length)


def _static_window_slot(layer: Any) -> Slot:
    is_full = layer.cumulative_length_int >= layer.max_cache_len
    layer.cumulative_length_int += 1
    if not is_full:
        return _static_slot(layer)
    for held in (layer.keys, layer.values):
        held.copy_(held.roll(-1, 2))
    return Slot(layer.keys.transpose(1, 2), layer.values.transpose(1, 2), layer.max_cache_len - 1)


def _growing_slot(layer: Any, most: int | None = None) -> Slot | None:
    if is_compiling():
        return None
    position = layer.keys.shape[2]
    layer.keys, keys = _grown(layer.keys, most)
    layer.values, values = _grown(layer.values, most)
    # Only a change to just one of the two makes their buffers differ.
    if keys.shape != values.shape:
        keys, values = keys[:, : position + 1], values[:, : position + 1]
    return Slot(keys, values, position)


def _growing_window_slot(layer: Any) -> Slot | None:
    if layer.record_past or layer.sliding_window < 2 or is_compiling():
        return None
    layer.cumulative_length += 1
    return _growing_slot(layer, layer.sliding_window - 1)


def _grown(held: Tensor, most: int | None) -> tuple[Tensor, Tensor]:
    """What the cache holds once it has one more token, and where to attend and write.

    Only the newest view of a buffer knows of its room, and only until that is used. So nothing is
    overwritten that a cropped or copied cache can still see.
    """
    batch, heads, length, size = held.shape
    buffer, start = vars(held).pop(_ROOM, (None, 0))
    if (
        buffer is None
        or start + length == buffer.shape[2]
        or buffer.is_inference() != torch.is_inference_mode_enabled()
    ):
        capacity = (length // _HEADROOM + 2) * _HEADROOM
        buffer, start = held.new_zeros(batch, heads, capacity, size), 0
        buffer[:, :, :length] = held
    end = start + length + 1
    kept_from = start if most is None else max(start, end - most)
    kept = buffer.narrow(2, kept_from, end - kept_from)
    setattr(kept, _ROOM, (buffer, kept_from))
    # Either way its shape stays the same from step to step, and so does the kernel's plan.
    attended = buffer.narrow(2, start, length + 1) if start else buffer
    return kept, attended.transpose(1, 2)


_Opener = Callable[[Any], Slot | None]
_KINDS: dict[str, tuple[_Opener, dict[str, int]]] = {
    "StaticLayer": (_static_slot, {"max_cache_len": 8}),
    "StaticSlidingWindowLayer": (_static_window_slot, {"max_cache_len": 8, "sliding_window": 4}),
    "DynamicLayer": (_growing_slot, {}),
    "DynamicSlidingWindowLayer": (_growing_window_slot, {"sliding_window": 4}),
}
_openers: dict[type, _Opener] = {}
_plain_caches: list[type] = []


def learn_caches() -> list[str]:
    """Returns the names of the kinds that aren't as expected, which are left to their `update`."""
    from transformers import cache_utils

    _plain_caches[:] = cache_utils.Cache, cache_utils.DynamicCache, cache_utils.StaticCache
    _openers.clear()
    for name, (opener, arguments) in _KINDS.items():
        with contextlib.suppress(Exception), torch.device("cpu"), torch.no_grad():
            kind = getattr(cache_utils, name)
            if _acts_as_update(opener, kind(**arguments), kind(**arguments)):
                _openers[kind] = opener
    return [name for name in _KINDS if getattr(cache_utils, name, None) not in _openers]


def _acts_as_update(opener: _Opener, ours: Any, theirs: Any) -> bool:
    keys, values = torch.arange(56.0).view(2, 1, 2, 7, 2)
    for layer in (ours, theirs):
        layer.update(keys[:, :, :2], values[:, :, :2])
    for token in range(2, 7):
        new = keys[:, :, token : token + 1], values[:, :, token : token + 1]
        slot: Any = opener(ours)
        position = int(slot.position)
        for place, value, expected in zip(slot[:2], new, theirs.update(*new), strict=True):
            place[:, position] = value[:, :, 0]
            if not agree(
                place.transpose(1, 2)[:, :, : position + 1], expected[:, :, : position + 1]
            ):
                return False
        slot.close()
        if not agree(vars(ours), vars(theirs)):
            return False
    return True


def is_empty(cache: Any) -> bool:
    """As far as the host knows, and only if it grows."""
    return cache is None or (
        type(cache) in _plain_caches and not cache.is_compileable and cache.get_seq_length() == 0
    )


def first_static_layer(cache: Any) -> Any:
    """None unless all are static, in use, and without a window."""
    if type(cache) not in _plain_caches or cache.offloading or not cache.layers:
        return None
    are_static = all(
        _openers.get(type(x)) is _static_slot and x.is_initialized for x in cache.layers
    )
    return cache.layers[0] if are_static else None


def static_state(cache: Any) -> Hashable:
    """All that one token's kernels take from the host. None unless every layer is static."""
    if type(cache) not in _plain_caches or cache.offloading or not cache.layers:
        return None
    state = []
    for layer in cache.layers:
        opener = _openers.get(type(layer))
        if opener not in (_static_slot, _static_window_slot) or not layer.is_initialized:
            return None
        keys, values, count = layer.keys, layer.values, layer.cumulative_length
        is_full = opener is not _static_slot and layer.cumulative_length_int >= layer.max_cache_len
        addresses = keys.data_ptr(), values.data_ptr(), count.data_ptr()
        state.append((addresses, keys.shape, keys.stride(), values.stride(), keys.dtype, is_full))
    return tuple(state)


def _static_windows(cache: Any) -> list[Any]:
    """These count their tokens on the host too."""
    return [layer for layer in cache.layers if _openers.get(type(layer)) is _static_window_slot]


@contextlib.contextmanager
def restoring_counts(cache: Any) -> Iterator[None]:
    """For a step that is only captured."""
    counts = [(layer, layer.cumulative_length_int) for layer in _static_windows(cache)]
    try:
        yield
    finally:
        for layer, count in counts:
            layer.cumulative_length_int = count


def count_replayed(cache: Any) -> None:
    for layer in _static_windows(cache):
        layer.cumulative_length_int += 1


def open_slot(cache: Any, index: int, k: Tensor) -> Slot | None:
    """For `k` of [batch, 1, heads, head size]. The caller writes the token, then closes it."""
    if type(cache) not in _plain_caches or cache.offloading or index >= len(cache.layers):
        return None
    layer = cache.layers[index]
    opener = _openers.get(type(layer))
    if opener is None or not layer.is_initialized:
        return None
    uncounted = () if is_compiling() else getattr(cache, _UNCOUNTED, ())
    if uncounted and id(getattr(layer, "cumulative_length", None)) in uncounted:
        count_tokens(cache)  # This layer runs twice in a step.
    keys = layer.keys
    if keys.dim() != 4 or keys.shape[0] != k.shape[0] or keys.dtype != k.dtype:
        return None
    return None if keys.requires_grad or keys.device != k.device else opener(layer)
