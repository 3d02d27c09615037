"""The public functions of the expert layer, and its operator."""

from __future__ import annotations

import operator
import re
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from tilewise._torch.activations import Activation
from tilewise._torch.fused import reject, wants_derivatives
from tilewise._torch.mixture import composed
from tilewise._torch.mixture.call import Call, Settings, check, values_of
from tilewise._torch.mixture.launch import make_plan, run
from tilewise._torch.observers import has_default_device, is_unobserved, without_mode
from tilewise._torch.operators import define, ops
from tilewise._torch.quantized.weight import WEIGHT_SCHEMA, QuantizedWeight

Weight: TypeAlias = Tensor | QuantizedWeight


def moe(
    x: Tensor,
    gate_up: Weight,
    down: Weight,
    expert_ids: Tensor,
    expert_weights: Tensor,
    *,
    activation: Activation = "swiglu",
    interleaved: bool = False,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    residual: Tensor | None = None,
    first_expert: int = 0,
    expert_map: Tensor | None = None,
    global_experts: int | None = None,
    read_next: Weight | None = None,
) -> Tensor:
    """Sends each row of `x` through its experts, and sums their results by its weights.

    Args:
        gate_up: (experts, 2 * intermediate, hidden), as [gate | up]; half of that with no gate.
        down: (experts, hidden, intermediate).
        expert_ids: (..., top_k). A slot whose id names no expert here adds nothing.
        interleaved: Whether gate_up's outputs are gate, up, gate, up and so on instead.
        residual: Is added to the sum, such as a shared expert's result.
        first_expert: The id of the first of these experts.
        expert_map: Or each id's index among these experts, or -1.
        global_experts: How many all GPUs have. It affects speed only.
        read_next: Memory that the next kernels will read, as for `linear`.
    """
    settings = Settings(activation, interleaved, first_expert, global_experts or 0)
    tensors = x, expert_ids, expert_weights, gate_up_bias, down_bias, residual, expert_map
    ahead = None if read_next is None else values_of(read_next)
    return _dispatched(Call(*tensors, gate_up, down, settings), ahead)


def warm_up_moe(gate_up: Weight, down: Weight, top_k: int, max_tokens: int, **options: Any) -> None:
    """Compiles and loads what `moe` and `route` can need for up to so many tokens, on all cores.

    The options are `moe`'s. It runs nothing, and keeps no memory.
    """
    if min(operator.index(top_k), operator.index(max_tokens)) < 1:
        reject("warm_up_moe", f"top_k is {top_k} and max_tokens {max_tokens}; expected 1 or more")
    one = torch.empty((), dtype=down.dtype, device=down.device)
    x, slots = one.expand(max_tokens, gate_up.shape[-1]), one.expand(max_tokens, top_k)
    ids = one.new_empty((), dtype=torch.int64).expand_as(slots)
    if plan := make_plan(call_of(x, gate_up, down, ids, slots, **options)):
        plan.layer.warm_up()


def call_of(
    x: Tensor,
    gate_up: Weight,
    down: Weight,
    expert_ids: Tensor,
    expert_weights: Tensor,
    **options: Any,
) -> Call:
    """Of `moe`'s arguments."""
    defaults = moe.__kwdefaults__ or {}
    if unknown := options.keys() - defaults.keys():
        raise TypeError(f"tilewise.moe has no option {min(unknown)!r}")
    named: dict[str, Any] = defaults | options
    named["global_experts"] = named["global_experts"] or 0
    settings = Settings._make(named[name] for name in Settings._fields)
    optional = {name: named[name] for name in Call._fields if name in named}
    return Call(
        x, expert_ids, expert_weights, **optional, gate_up=gate_up, down=down, settings=settings
    )


def _dispatched(call: Call, read_next: Tensor | None) -> Tensor:
    if has_default_device():
        return without_mode(_dispatched, call, read_next)
    if _is_any_autocast_enabled() and torch.is_autocast_enabled(call.x.device.type):
        call = _autocast(call)
        if call.residual is not None and call.residual.dtype != call.x.dtype:
            return call.residual + _dispatched(call._replace(residual=None), read_next)
    tensors = values_of(call.gate_up), values_of(call.down), *call.plain_tensors
    if is_unobserved(*tensors):
        return run(call, read_next)
    if wants_derivatives(*tensors):
        return composed.compute(call)
    ahead = None if read_next is None else read_next.detach()
    return ops.moe(
        *call.plain_tensors, *_fields(call.gate_up), *_fields(call.down), *call.settings, ahead
    )


def _autocast(call: Call) -> Call:
    """A quantised weight is packed for one type, so that takes the place of autocast's."""
    dtype = torch.get_autocast_dtype(call.x.device.type)
    for weight in (call.gate_up, call.down):
        dtype = weight.dtype if isinstance(weight, QuantizedWeight) else dtype

    def cast(x: Any) -> Any:
        is_cast = isinstance(x, Tensor) and x.is_floating_point() and x.dtype != torch.float64
        return x.to(dtype) if is_cast else x

    x, ids, weights, gate_up_bias, down_bias, residual, expert_map, gate_up, down, settings = call
    tensors = cast(x), ids, weights, cast(gate_up_bias), cast(down_bias), residual, expert_map
    return Call(*tensors, cast(gate_up), cast(down), settings)


def _fields(weight: Weight) -> tuple[Any, ...]:
    """A tensor goes as the codes of a weight that has no format."""
    if isinstance(weight, QuantizedWeight):
        return weight.fields()
    return "", 0, False, None, [], weight.dtype, 1, weight, None, None


def _operator_call(arguments: tuple[Any, ...]) -> Call:
    def weight_of(fields: tuple[Any, ...]) -> Weight:
        return QuantizedWeight(*fields) if fields[0] else fields[7]

    weights = weight_of(arguments[7:17]), weight_of(arguments[17:27])
    return Call._make((*arguments[:7], *weights, Settings._make(arguments[27:31])))


def _fake(*arguments: Any) -> Tensor:
    call = _operator_call(arguments)
    check(call)
    return call.x.new_empty(call.x.shape)


def _weight_schema(name: str) -> str:
    return re.sub(r"(\w+)(,|$)", rf"{name}_\1\2", WEIGHT_SCHEMA)


define(
    "moe(Tensor x, Tensor expert_ids, Tensor expert_weights, Tensor? gate_up_bias, "
    "Tensor? down_bias, Tensor? residual, Tensor? expert_map, "
    f"{_weight_schema('gate_up')}, {_weight_schema('down')}, str activation, bool interleaved, "
    "int first_expert, int global_experts, Tensor? read_next) -> Tensor",
    lambda *arguments: run(_operator_call(arguments), arguments[-1]),
    _fake,
    torch.Tag.flexible_layout,
)
