"""Runs a call on the current stream. The first of its kind leaves a plan for the next ones."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.call import Extras, Form, checked_call, require_tf32
from tilewise._torch.layout import ROW_ALIGNMENT, arrange, is_packed, packed

_MOST_PLANS = 1 << 14
_CUBLASLT_WORKSPACE_BYTES = 32 << 20
_NO_EXTRAS = Extras()


class _Plan(NamedTuple):
    gemm: _core.Gemm
    gpu: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    is_tf32: bool
    workspace_bytes: int


class _Repack(NamedTuple):
    """The plan for operands that have to be copied: which ones. The copies have their own."""

    a: bool
    b: bool


_plans: dict[tuple[Any, ...], _Plan | _Repack] = {}
_settings: dict[str, Any] = {
    "batch_invariant": False,
    "sms": 0,
    "use_tuned": True,
    "compile": "wait",
}


def configure(
    *,
    batch_invariant: bool | None = None,
    sms: int | None = None,
    use_tuned: bool | None = None,
    compile: Literal["wait", "background", "never"] | None = None,
) -> dict[str, Any]:
    """Changes these settings for all threads, and returns all four as they were.

    Args:
        batch_invariant: Makes each row of a result bitwise the same, whatever rows come with it.
        sms: The most SMs to occupy; 0 for all.
        use_tuned: Whether a winner saved by `tilewise tune --gemm` overrides the selector.
        compile: What to do about a kernel that is not in the cache.
    """
    global _settings, _plans
    given = zip(_settings, (batch_invariant, sms, use_tuned, compile), strict=True)
    changed = _settings | {name: value for name, value in given if value is not None}
    _core.Gemm(**changed)  # Raises if one is bad.
    previous, _settings, _plans = _settings, changed, {}
    return dict(previous)


def run(
    form: Form, a: Tensor, b: Tensor, extras: Extras = _NO_EXTRAS, out: Tensor | None = None
) -> Tensor:
    """Every line here is part of each call's host time."""
    key: tuple[Any, ...]
    key = (form, a.shape, a.stride(), a.dtype, a.device, b.shape, b.stride(), b.dtype, b.device)
    if extras is not _NO_EXTRAS or out is not None:
        key += tuple(
            [t if t is None else (t.shape, t.stride(), t.dtype, t.device) for t in (*extras, out)]
        )
    plan = _plans.get(key)
    if plan is None:
        return _run_unplanned(key, form, a, b, extras, out)
    if isinstance(plan, _Repack):
        return _run_repacked(plan, form, a, b, extras, out)

    gemm, gpu, shape, strides, dtype, is_tf32, workspace_bytes = plan
    if is_tf32:
        require_tf32(form)
    if out is None:
        if runtime.current_gpu() == gpu:
            out = runtime.empty_on_current_gpu(shape, strides, dtype)
        else:
            out = a.new_empty(shape, dtype=dtype)
    if extras is _NO_EXTRAS and not workspace_bytes:
        stream = runtime.current_stream(gpu)
        gemm.run(stream, out.data_ptr(), a.data_ptr(), b.data_ptr(), 0, 0, 0, 0, 0, 0)
    elif extras.a_scales is not None and not _start_aligned(a, b):
        _run_unplanned(key, form, a, b, extras, out)
    else:
        _launch(plan, out, a, b, extras)
    return out


def _launch(plan: _Plan, d: Tensor, a: Tensor, b: Tensor, extras: Extras) -> None:
    size = plan.workspace_bytes
    workspace = a.new_empty(size, dtype=torch.uint8) if size else None
    plan.gemm.run(runtime.current_stream(plan.gpu), *_addresses(d, a, b, *extras, workspace))


def _start_aligned(a: Tensor, b: Tensor) -> bool:
    """It is the one thing that a plan's key doesn't settle."""
    return not (a.data_ptr() | b.data_ptr()) % ROW_ALIGNMENT


def _addresses(*tensors: Tensor | None) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


def _run_repacked(
    repack: _Repack, form: Form, a: Tensor, b: Tensor, extras: Extras, out: Tensor | None
) -> Tensor:
    if repack.a:
        a = packed(a, k_is_last=not form.a_transposed)
    if repack.b:
        b = packed(b, k_is_last=form.b_transposed)
        form = form._replace(constant_b=False)
    return run(form, a, b, extras, out)


def _run_unplanned(
    key: tuple[Any, ...], form: Form, a: Tensor, b: Tensor, extras: Extras, out: Tensor | None
) -> Tensor:
    plans = _plans  # Read first, so that a plan made with old settings joins the old plans.
    settings = _settings
    if len(plans) >= _MOST_PLANS:
        plans.clear()
    call = checked_call(form, a, b, extras, out)
    is_tf32 = a.dtype == torch.float32
    if is_tf32:
        require_tf32(form)
    result = call.new_result() if out is None else out
    if result.numel() == 0 or result.is_meta:
        return result

    used = arrange(call, result)
    repack = _Repack(
        used.a.data_ptr() != a.data_ptr() and not is_packed(a, not form.a_transposed),
        used.b.data_ptr() != b.data_ptr() and not is_packed(b, form.b_transposed),
    )
    if any(repack) and _start_aligned(a, b):
        plans[key] = repack
        return _run_repacked(repack, form, a, b, extras, out)

    gpu = a.get_device()
    may_hand_over = settings["compile"] != "wait" or not runtime.is_hopper(gpu)
    workspace_bytes = _CUBLASLT_WORKSPACE_BYTES if may_hand_over else 0
    arguments = settings | used.arguments | dict(form.constraints)
    gemm = _core.Gemm(**arguments, gpu=gpu, workspace_bytes=workspace_bytes)
    plan = _Plan(gemm, gpu, call.shape, result.stride(), call.dtype, is_tf32, workspace_bytes)
    _launch(plan, used.d, used.a, used.b, used.extras)
    if used.d.data_ptr() != result.data_ptr():
        result.copy_(used.d.reshape(call.shape))
    elif _addresses(a, b, *extras) == _addresses(used.a, used.b, *used.extras):
        plans[key] = plan
    return result
