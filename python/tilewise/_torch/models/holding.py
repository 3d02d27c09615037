"""Modules that keep a quantised weight's tensors as their buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from tilewise._core import InputError
from tilewise._torch.functions import linear
from tilewise._torch.models.merging import merge, merged
from tilewise._torch.modules import SIXTEEN_BIT_TYPES, Linear, _names_of_forward
from tilewise._torch.quantized.weight import QuantizedWeight

_TENSORS = ("codes", "group_scales", "column_scales")


class HeldWeight(nn.Module):
    """Its state dict is `QuantizedWeight.state_dict`."""

    _weight: QuantizedWeight
    # That of a merged projection which starts with this one, and the buffers of all its parts.
    _joined: tuple[QuantizedWeight, tuple[Tensor | None, ...]] | None

    def __init__(self, weight: QuantizedWeight) -> None:
        super().__init__()
        self.hold(weight)

    def hold(self, weight: QuantizedWeight) -> None:
        self._buffers.update(zip(_TENSORS, weight.tensors, strict=True))
        self._weight, self._joined = weight, None

    @property
    def weight(self) -> QuantizedWeight:
        """Anybody may replace a buffer."""
        if not _are_same(self._weight.tensors, _buffers_of([self])):
            self.hold(replace(self._weight, **{name: self._buffers[name] for name in _TENSORS}))
        return self._weight

    def describe(self) -> str:
        weight = self.weight
        details = [f"in groups of {weight.group_size}" if weight.group_size else "by row"]
        if weight.block_rows > 1:
            details = [f"in blocks of {weight.block_rows}"]
        details += ["with zero points"] * weight.zero_points
        details += ["for FP8 activations"] * (weight.activations is not None)
        return " ".join([weight.format, *details])

    def extra_repr(self) -> str:
        return f"{' × '.join(map(str, self.weight.shape))}, {self.describe()}"

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """As bytes, scales escape a cast. The weight is repacked for the other 16-bit type."""
        old, changed = self.weight, {}
        for name in _TENSORS:
            if (tensor := self._buffers.pop(name)) is not None:
                raw = tensor.view(torch.uint8)
                changed[name] = tensor if (new := change(raw)) is raw else new.view(tensor.dtype)
        dtype = change(torch.empty(0, dtype=old.dtype, device=old.device)).dtype
        super()._apply(change, recurse)
        self.hold(replace(old, **changed).to(dtype if dtype in SIXTEEN_BIT_TYPES else old.dtype))
        return self

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        state[f"{prefix}layout"] = self.weight.encoded()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Codes of another format could have the same shape."""
        layout, own = state.pop(f"{prefix}layout", None), self.weight.encoded()
        if f"{prefix}codes" in state and (layout is None or layout.tolist() != own.tolist()):
            raise InputError(
                f"{prefix}codes aren't those of {self.extra_repr()}, for {self.weight.dtype}; "
                "quantise the model as the saved one was"
            )
        super()._load_from_state_dict(state, prefix, *others)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_weight": self.weight.settings(), "_joined": None}  # type: ignore[no-any-return]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.hold(QuantizedWeight(*state["_weight"], *_buffers_of([self])))


class QuantizedLinear(HeldWeight):
    """What an `nn.Linear` becomes. Its `weight` is a `QuantizedWeight`."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self._parameters["bias"])


LINEAR_KINDS = (Linear, QuantizedLinear)


def hold_in_linear(layer: Any, weight: QuantizedWeight) -> None:
    """It keeps its bias, its hooks and its place."""
    layer._parameters.pop("weight", None)
    for name in _names_of_forward(layer):
        setattr(layer, name, MethodType(QuantizedLinear.forward, layer))
    layer.__class__ = QuantizedLinear
    layer.out_features, layer.in_features = weight.shape
    layer.hold(weight)


def _buffers_of(layers: Sequence[nn.Module]) -> tuple[Tensor | None, ...]:
    return tuple([layer._buffers[name] for layer in layers for name in _TENSORS])


def _are_same(some: Sequence[Any], others: Sequence[Any]) -> bool:
    return len(some) == len(others) and all(a is b for a, b in zip(some, others, strict=True))


def join(layers: Sequence[Any]) -> None:
    """Lays their weights side by side, if those are alike and end where their tensors can."""
    weights = [layer.weight for layer in layers]
    forms = {replace(x.form, shape=x.shape[1:]) for x in weights}
    if len(forms) > 1 or any(x.shape[0] % x._row_step() for x in weights[:-1]):
        return
    wholes = {}
    for name in _TENSORS:
        parts = [getattr(weight, name) for weight in weights]
        if parts[0] is not None:
            merge(parts)
            wholes[name] = merged(parts)
    if all(whole is not None for whole in wholes.values()):
        shape = sum(x.shape[0] for x in weights), weights[0].shape[1]
        layers[0]._joined = replace(weights[0], shape=shape, **wholes), _buffers_of(layers)


def joined(layers: Sequence[Any]) -> QuantizedWeight | None:
    """Their weights as one, if they still lie as `join` left them."""
    if len(layers) == 1:
        return layers[0].weight  # type: ignore[no-any-return]
    found = layers[0]._joined
    return found[0] if found is not None and _are_same(found[1], _buffers_of(layers)) else None
