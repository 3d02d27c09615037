"""Who has to see a call. One that nobody does skips the dispatcher."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _has_torch_function_unary,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._device import DeviceContext

from tilewise._torch.flops import inform_flop_counters

NOBODY = 0
# Reverse mode, and nothing else.
AUTOGRAD = 1
# A compiler, mode, transform, subclass or tangent.
DISPATCHER = 2

_ORDINARY = (Tensor, torch.nn.Parameter)


def observer_of(a: Tensor, b: Tensor, *optional: Tensor | None) -> int:
    if is_dynamo_compiling():
        return DISPATCHER
    if _len_torch_dispatch_stack():
        inform_flop_counters()
        return DISPATCHER
    if type(a) not in _ORDINARY or type(b) not in _ORDINARY:
        require_tensors(a, b)
        return DISPATCHER
    needs_gradient = a.requires_grad or b.requires_grad
    for tensor in optional:
        if tensor is not None:
            if type(tensor) not in _ORDINARY:
                require_tensors(tensor)
                return DISPATCHER
            needs_gradient = needs_gradient or tensor.requires_grad
    if (
        forward_ad._current_level >= 0
        or _has_torch_function_unary(a)  # As it is ordinary, only a mode gives it one.
        or _are_functorch_transforms_active()
        or _is_tracing()
    ):
        return DISPATCHER
    return AUTOGRAD if needs_gradient and torch.is_grad_enabled() else NOBODY


def is_unobserved(a: Tensor, b: Tensor, *optional: Tensor | None) -> bool:
    return observer_of(a, b, *optional) == NOBODY


def has_default_device() -> bool:
    """Whether the innermost mode is `torch.set_default_device`'s, which ignores a GEMM."""
    if is_dynamo_compiling():
        return False
    count = _len_torch_function_stack()
    return count > 0 and type(torch._C._get_function_stack_at(count - 1)) is DeviceContext


def without_mode(function: Callable[..., Tensor], *arguments: Any, **keywords: Any) -> Tensor:
    mode = torch._C._pop_torch_function_stack()
    try:
        return function(*arguments, **keywords)
    finally:
        torch._C._push_on_torch_function_stack(mode)


def require_tensors(*values: object) -> None:
    for value in values:
        # torch.fx traces with objects that only act as tensors.
        if not hasattr(type(value), "__torch_function__"):
            raise TypeError(f"expected a torch.Tensor, not {type(value).__name__}")
