"""A linear layer with a float32 weight, in compiled training under autocast.

Its GEMM writes the weight's gradient as float32. A compiler can't fuse that cast with anything.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tilewise import _core
from tilewise._torch import runtime
from tilewise._torch.call import checked_call
from tilewise._torch.derivatives import Gradients
from tilewise._torch.launch import run
from tilewise._torch.operators import (
    MATMUL,
    _add_shortcut,
    define,
    linear_call,
    linear_product,
    ops,
)

_WIDENING = MATMUL._replace(out_dtype=torch.float32)


def trains_mixed(x: Tensor, weight: Tensor) -> bool:
    """Other kinds of derivative are left to the usual operator."""
    return (
        weight.dtype == torch.float32
        and weight.requires_grad
        and x.dim() >= 2
        and x.dtype in (torch.float32, torch.bfloat16, torch.float16)
        and torch.is_grad_enabled()
        and forward_ad._current_level < 0
        and not torch._C._are_functorch_transforms_active()
    )


def mixed_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    dtype = torch.get_autocast_dtype(runtime.DEVICE_TYPE)
    cast = x.flatten(0, -2).to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
    return ops.mixed_linear(*cast, weight).view(*x.shape[:-1], weight.shape[0])


def _forward_call(x: Tensor, cast: Tensor, bias: Tensor | None, _: Tensor) -> tuple[Any, ...]:
    return linear_call(x, cast, bias, None, None, False)


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, cast, *_ = inputs
    ctx.save_for_backward(x, cast if x.requires_grad else None)


def _gradients(ctx: Any, grad: Tensor) -> Gradients:
    """The cast weight gets none, since the weight gets its own."""
    (x, cast), (for_x, _, for_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
    # Only the first has derivatives itself.
    times = ops.matmul.default if torch.is_grad_enabled() else ops.widening_matmul.default
    of_weight = times(grad.mT, x)
    of_x = ops.matmul.default(grad, cast) if for_x else None
    return of_x, None, grad.sum(0) if for_bias else None, of_weight


define(
    "mixed_linear(Tensor x, Tensor cast, Tensor? bias, Tensor weight) -> Tensor",
    lambda *arguments: run(*_forward_call(*arguments)),
    lambda *arguments: checked_call(*_forward_call(*arguments)).new_result(),
    torch.Tag.flexible_layout,
)
define(
    "widening_matmul(Tensor a, Tensor b) -> Tensor",
    lambda a, b: run(_WIDENING, a, b),
    lambda a, b: checked_call(_WIDENING, a, b).new_result(),
    torch.Tag.flexible_layout,
)
torch.library.register_autograd("tilewise::mixed_linear", _gradients, setup_context=_keep_operands)
_add_shortcut(
    ops.mixed_linear.default,
    lambda x, cast, bias, _: linear_product(x, cast, bias, None, None, False),
)
_add_shortcut(ops.widening_matmul.default, lambda a, b: _core.matmul_product(a, b, True))
