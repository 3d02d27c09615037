"""Runs the expert layer by our kernels. Every line of `run` is part of each call's host time."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.fused import KERNEL_TYPES
from tilewise._torch.launch import memory_of
from tilewise._torch.mixture import composed
from tilewise._torch.mixture.call import Call, check, scale_depth
from tilewise._torch.mixture.planning import (
    FLOAT_TYPES,
    MOST_EXPERTS,
    Plans,
    has_kernels,
    new_tensor,
    packed,
    packed_strides,
    row_stride,
)
from tilewise._torch.quantized.forms import E4M3

# In bytes, and in elements of 16 bits.
_ALIGNMENT = 16
_UNIT = 8


class Plan(NamedTuple):
    layer: Any
    gpu: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    workspace_bytes: int
    # The call's members that the kernels can't read as they are, and the types to copy them as.
    copies: tuple[tuple[str, torch.dtype], ...]


def _copies(call: Call) -> dict[str, torch.dtype]:
    copies = {}
    for name, x in call._asdict().items():
        if not isinstance(x, Tensor):
            continue
        dtype = x.dtype
        if name in ("x", "residual"):
            fits = (row_stride(x) or 1) % _UNIT == 0
        elif name in ("gate_up", "down"):
            fits = _dense_keywords(x) is not None
        else:
            fits = x.is_contiguous() and not x.is_neg()
        if name == "expert_map":
            dtype = torch.int32
        elif name == "expert_weights" and dtype not in FLOAT_TYPES:
            dtype = torch.float32
        if not fits or dtype != x.dtype:
            copies[name] = dtype
    return copies


def _dense_keywords(weight: Tensor) -> dict[str, Any] | None:
    expert_stride, output_stride, input_stride = weight.stride()
    _, outputs, inputs = weight.shape
    if weight.is_neg():
        return None
    if input_stride == 1 and output_stride >= inputs:
        return {"leading_dimension": output_stride, "expert_stride": expert_stride}
    if output_stride == 1 and input_stride >= outputs:
        return {"layout": "row", "leading_dimension": input_stride, "expert_stride": expert_stride}
    return None


def _quantized_keywords(weight: Any) -> dict[str, Any]:
    _, outputs, inputs = weight.shape
    keywords: dict[str, Any] = {"fp8_activations": weight.activations is not None}
    if weight.form.is_packed:
        return keywords | {
            "packing": weight.format,
            "group_size": weight.group_size,
            "zero_points": weight.zero_points,
            "scale_rows": outputs,
        }
    # A row's one scale serves all of its blocks.
    has_blocks = weight.group_scales is not None
    rows = weight.block_rows if has_blocks else 1
    scales = weight.group_scales if has_blocks else weight.column_scales[..., None]
    return keywords | {
        "scale_columns": rows,
        "scale_depth": scale_depth(weight),
        "scale_rows": -(-outputs // rows),
        "scale_depths": -(-inputs // scale_depth(weight)),
        "scale_expert_stride": scales.stride(0),
        "scale_row_stride": scales.stride(1),
        "scale_depth_stride": scales.stride(2) if has_blocks else 0,
    }


def _projection(weight: Any, bias: Tensor | None) -> dict[str, Any]:
    is_dense = isinstance(weight, Tensor)
    keywords = (_dense_keywords(weight) or {}) if is_dense else _quantized_keywords(weight)
    return keywords | {"bias": bias is not None}


def _is_for_kernels(call: Call) -> bool:
    def has_whole_units(weight: Any) -> bool:
        is_cast = not isinstance(weight, Tensor) and weight.activations is not None
        inputs: int = weight.shape[2]
        return inputs > 0 and inputs % (2 * _UNIT if is_cast else _UNIT) == 0

    return (
        has_kernels(call.x)
        and call.x.dtype in KERNEL_TYPES
        and call.expert_ids.numel() > 0
        and call.down.shape[0] <= MOST_EXPERTS
        and has_whole_units(call.gate_up)
        and has_whole_units(call.down)
    )


def make_plan(call: Call) -> Plan | None:
    """It reads no values."""
    check(call)
    if not _is_for_kernels(call):
        return None
    x, settings, copies = call.x, call.settings, _copies(call)
    experts, hidden, intermediate = call.down.shape
    has_strided_residual = call.residual is not None and "residual" not in copies
    total = settings.global_experts if call.expert_map is None else len(call.expert_map)
    layer = _core.Moe(
        _projection(call.gate_up, call.gate_up_bias),
        _projection(call.down, call.down_bias),
        **settings._replace(global_experts=total)._asdict(),
        gpu=x.get_device(),
        tokens=x.numel() // hidden,
        hidden=hidden,
        intermediate=intermediate,
        experts=experts,
        top_k=call.expert_ids.shape[-1],
        dtype=x.dtype,
        ids_are_64_bit=call.expert_ids.dtype == torch.int64,
        weights_type=copies.get("expert_weights", call.expert_weights.dtype),
        x_stride=0 if "x" in copies else row_stride(x),
        residual_stride=row_stride(call.residual) if has_strided_residual else 0,
    )
    result = tuple(x.shape), packed_strides(x.shape)
    return Plan(layer, x.get_device(), *result, layer.workspace_bytes, tuple(copies.items()))


_plans = Plans(make_plan)


def _addresses(weight: Any, bias: Tensor | None) -> tuple[int, int, int, int]:
    """Of the matrices, a packed weight's groups' scales, the float32 scales, and the bias."""
    bias_address = 0 if bias is None else bias.data_ptr()
    if isinstance(weight, Tensor):
        return weight.data_ptr(), 0, 0, bias_address
    codes, groups, columns = (0 if x is None else x.data_ptr() for x in weight.tensors)
    if weight.codes.dtype == E4M3:
        return codes, 0, groups or columns, bias_address
    return codes, groups, columns, bias_address


def run(call: Call, read_next: Tensor | None) -> Tensor:
    forms, tensors = [], [*call.plain_tensors]
    for weight in (call.gate_up, call.down):
        is_dense = isinstance(weight, Tensor)
        forms.append(None if is_dense else weight.form)
        tensors.append(weight if is_dense else weight.codes)
    plan = _plans.get((call.settings, *forms), tensors, call)
    if plan is None:
        return call.x.new_empty(call.x.shape) if call.x.is_meta else composed.compute(call)
    layer, gpu, shape, strides, workspace_bytes, copies = plan
    if copies:
        call = call._replace(**{name: packed(getattr(call, name)).to(to) for name, to in copies})
    x, ids, weights, gate_up_bias, down_bias, residual, expert_map = call.plain_tensors
    x_address = x.data_ptr()
    residual_address = 0 if residual is None else residual.data_ptr()
    if (x_address | residual_address) % _ALIGNMENT != 0:
        residual = None if residual is None else packed(residual)
        return run(call._replace(x=packed(x), residual=residual), read_next)

    out = new_tensor(gpu, shape, strides, x.dtype)
    workspace = runtime.new_workspace(gpu, workspace_bytes)
    layer.run(
        runtime.current_stream(gpu),
        out.data_ptr(),
        workspace.data_ptr(),
        x_address,
        ids.data_ptr(),
        weights.data_ptr(),
        residual_address,
        0 if expert_map is None else expert_map.data_ptr(),
        _addresses(call.gate_up, gate_up_bias),
        _addresses(call.down, down_bias),
        *((0, 0) if read_next is None or read_next.get_device() != gpu else memory_of(read_next)),
    )
    return out
