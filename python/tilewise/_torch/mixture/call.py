"""What a call of the expert layer consists of, and whether it is valid."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewise._torch.activations import ACTIVATIONS, GATED
from tilewise._torch.fused import reject, require_one_device, require_shape
from tilewise._torch.quantized.weight import QuantizedWeight

ID_TYPES = (torch.int32, torch.int64)


class Settings(NamedTuple):
    activation: str
    interleaved: bool
    first_expert: int
    # 0 if it isn't known.
    global_experts: int


class Call(NamedTuple):
    x: Tensor
    expert_ids: Tensor
    expert_weights: Tensor
    gate_up_bias: Tensor | None
    down_bias: Tensor | None
    residual: Tensor | None
    expert_map: Tensor | None
    # Each is a tensor or a QuantizedWeight.
    gate_up: Any
    down: Any
    settings: Settings

    @property
    def plain_tensors(self) -> tuple[Any, ...]:
        return self[:7]


def values_of(weight: Any) -> Tensor:
    """Or its codes."""
    return weight.codes if isinstance(weight, QuantizedWeight) else weight


def scale_depth(weight: Any) -> int:
    """How many FP8 activations share a scale on their way to this weight."""
    return (weight.format == "fp8" and weight.group_size) or 128


def check(call: Call) -> None:
    x, ids, weights = call.x, call.expert_ids, call.expert_weights
    if x.dim() == 0 or not x.is_floating_point():
        reject("moe", f"x is {x.dtype} of the shape {list(x.shape)}; expected rows of floats")
    experts = _check_experts(call)
    require_shape("moe", "expert_ids", ids, *x.shape[:-1], None)
    require_shape("moe", "expert_weights", weights, *ids.shape)
    require_shape("moe", "residual", call.residual, *x.shape)
    if ids.dtype not in ID_TYPES:
        reject("moe", f"expert_ids is {ids.dtype}; expected torch.int32 or torch.int64")
    if not weights.is_floating_point():
        reject("moe", f"expert_weights is {weights.dtype}; expected a floating type")
    typed = {
        "gate_up": call.gate_up,
        "down": call.down,
        "gate_up_bias": call.gate_up_bias,
        "down_bias": call.down_bias,
        "residual": call.residual,
    }
    for name, each in typed.items():
        if each is not None and each.dtype != x.dtype:
            reject("moe", f"{name} is {each.dtype}; expected {x.dtype}, as x is")
    routing = {"expert_ids": ids, "expert_weights": weights, "expert_map": call.expert_map}
    require_one_device("moe", x, **typed, **routing)
    _check_placement(call, experts)


def _check_experts(call: Call) -> int:
    activation, hidden = call.settings.activation, call.x.shape[-1]
    if activation not in ACTIVATIONS:
        reject("moe", f"activation is {activation!r}; expected one of {', '.join(ACTIVATIONS)}")
    if call.settings.interleaved and activation not in GATED:
        reject("moe", f"gate and up are interleaved, but {activation} has no gate")
    for name, weight in (("gate_up", call.gate_up), ("down", call.down)):
        if len(weight.shape) != 3 or weight.shape[0] == 0:
            reject("moe", f"{name} has the shape {list(weight.shape)}; expected a matrix an expert")
    experts, _, inner = call.down.shape
    outputs = 2 * inner if activation in GATED else inner
    for name, weight, shape in (
        ("down", call.down, [experts, hidden, inner]),
        ("gate_up", call.gate_up, [experts, outputs, hidden]),
    ):
        if list(weight.shape) != shape:
            reject("moe", f"{name} has the shape {list(weight.shape)}; expected {shape}")
    require_shape("moe", "gate_up_bias", call.gate_up_bias, experts, outputs)
    require_shape("moe", "down_bias", call.down_bias, experts, hidden)
    return int(experts)


def _check_placement(call: Call, experts: int) -> None:
    first, total = call.settings.first_expert, call.settings.global_experts
    if call.expert_map is not None:
        require_shape("moe", "expert_map", call.expert_map, total or None)
        if call.expert_map.dtype not in ID_TYPES or call.expert_map.shape[0] < experts:
            reject("moe", f"expert_map must have an integer for each of {experts} or more experts")
        if first != 0:
            reject("moe", "give first_expert or expert_map, not both")
    if not 0 <= first < 2**31 - experts:
        reject("moe", f"first_expert is {first}; expected an id")
    if total != 0 and total < first + experts:
        reject("moe", f"global_experts is {total}; expected at least {first + experts}")
