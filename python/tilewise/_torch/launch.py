"""Runs a call on the current stream, by the plan that is made for the first of its kind."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.call import (
    NO_EXTRAS,
    Call,
    Extras,
    Form,
    checked_call,
    new_result_scales,
    require_tf32,
)
from tilewise._torch.layout import ROW_ALIGNMENT, Copy, arrange

_MOST_PLANS = 1 << 14
# In the order that `Gemm.run` takes their addresses.
_TENSORS = ("d", "a", "b", "bias", "c", "a_scales", "b_scales", "group_rows")


class Plan(NamedTuple):
    # Both are None if the result has no values to compute.
    gemm: Any
    gpu: int | None
    # The result's.
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    is_tf32: bool
    # With their places among the tensors.
    copies: tuple[tuple[int, Copy], ...] = ()
    read_next_bytes: int = 0


_plans: dict[tuple[Any, ...], Plan] = {}
settings: dict[str, Any] = {
    "batch_invariant": False,
    "sms": 0,
    "use_tuned": True,
    "compile": "auto",
}


def configure(
    *,
    batch_invariant: bool | None = None,
    sms: int | None = None,
    use_tuned: bool | None = None,
    compile: Literal["auto", "wait", "background", "never"] | None = None,
) -> dict[str, Any]:
    """Changes these settings for all threads, and returns all four as they were.

    Args:
        batch_invariant: Makes each row of a result bitwise the same, whatever rows come with it.
        sms: The most SMs to occupy; 0 for all.
        use_tuned: Whether a winner saved by `tilewise tune --gemm` overrides the selector.
        compile: Which kernels may run, and what to do about one that is not compiled.
    """
    global settings, _plans
    given = zip(settings, (batch_invariant, sms, use_tuned, compile), strict=True)
    changed = settings | {name: value for name, value in given if value is not None}
    _core.configure(**changed)  # Raises if one is bad.
    previous, settings, _plans = settings, changed, {}
    return dict(previous)


def memory_of(tensor: Tensor) -> tuple[int, int]:
    """Where its first element is, and the bytes from there to the end of its last."""
    if tensor.is_contiguous():
        return tensor.data_ptr(), tensor.nbytes
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    elements = 1 + sum((size - 1) * stride for size, stride in steps)
    return tensor.data_ptr(), elements * tensor.element_size()


def make_plan(call: Call, result: Tensor, gpu: int | None) -> Plan:
    """It reads no values, so meta tensors may stand in for those on `gpu`."""
    of_result = call.shape, result.stride(), result.dtype, call.a.dtype == torch.float32
    if gpu is None or result.numel() == 0:
        return Plan(None, None, *of_result)
    arguments, copies = arrange(call, result)
    arguments |= settings | dict(call.form.constraints)
    gemm = _core.Gemm(**arguments, gpu=gpu)
    placed = tuple((_TENSORS.index(name), copy) for name, copy in copies.items())
    read_next = call.extras.read_next
    return Plan(gemm, gpu, *of_result, placed, 0 if read_next is None else memory_of(read_next)[1])


def run(
    form: Form, a: Tensor, b: Tensor, extras: Extras = NO_EXTRAS, out: Tensor | None = None
) -> Tensor:
    """Every line here is part of each call's host time."""
    _core.stop_if_exiting()
    key: tuple[Any, ...]
    try:
        a_address, b_address = a.data_ptr(), b.data_ptr()
        key = (
            form,
            a.shape, a.stride(), a.dtype, a.device, a.is_neg(), a_address % ROW_ALIGNMENT,
            b.shape, b.stride(), b.dtype, b.device, b.is_neg(), b_address % ROW_ALIGNMENT,
        )  # fmt: skip
        if extras is not NO_EXTRAS or out is not None:
            for place, t in enumerate((*extras, out)):
                if t is not None:
                    key += (place, t.shape, t.stride(), t.dtype, t.device, t.is_neg())
    except RuntimeError:
        checked_call(form, a, b, extras, out)  # It says which tensor has no address or strides.
        raise

    plans = _plans  # Read before the settings, so that a plan made with old ones joins the old.
    plan = plans.get(key)
    if plan is None:
        call = checked_call(form, a, b, extras, out)
        out = call.new_result() if out is None else out
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        plan = plans[key] = make_plan(call, out, None if a.is_meta else a.get_device())

    gemm, gpu, shape, strides, dtype, is_tf32, copies, read_next_bytes = plan
    if is_tf32:
        require_tf32(form)
    if out is None:
        if runtime.current_gpu() == gpu:
            out = runtime.empty_on_current_gpu(shape, strides, dtype)
        else:
            out = a.new_empty(shape, dtype=dtype)
    if gpu is None:
        return out
    stream = runtime.current_stream(gpu)
    if extras is NO_EXTRAS and not copies:
        gemm.run(stream, out.data_ptr(), a_address, b_address, 0, 0, 0, 0, 0, 0)
        return out

    tensors: list[Any] = [out, a, b, *extras]
    for place, (size, view_strides, buffer_strides, dtype) in copies:
        view = tensors[place].as_strided(size, view_strides)
        buffer = tensors[place] = view.new_empty_strided(size, buffer_strides, dtype=dtype)
        if place == 0:
            result_view = view
        else:
            buffer.copy_(view)
    *usual, d_scales, read_next = [0 if t is None else t.data_ptr() for t in tensors]
    if d_scales or read_next:
        gemm.run(stream, *usual, 0, 0, 0, d_scales, read_next, read_next_bytes)
    else:
        gemm.run(stream, *usual, 0)
    if tensors[0] is not out:
        result_view.copy_(tensors[0])
    return out


def run_quantizing(form: Form, a: Tensor, b: Tensor, extras: Extras) -> tuple[Tensor, Tensor]:
    """A gated result's E4M3 codes, and their scales."""
    form = form._replace(quantizes=True)
    if b.dim() == (2 if extras.group_rows is None else 3):
        rows, columns = a.shape[:-1], b.shape[-1] // 2
    else:
        *rows, columns = checked_call(form, a, b, extras).shape
    scales = new_result_scales(a, rows, columns)
    return run(form, a, b, extras._replace(d_scales=scales)), scales
