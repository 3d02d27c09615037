"""The operators' derivatives, of any order, in reverse and forward mode and under torch.func.

`torch.library.register_autograd` would drop tangents, and refuses torch.func.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from tilewise._torch.call import ACTIVATIONS
from tilewise._torch.flops import inform_flop_counters

ops = torch.ops.tilewise
Gradients = tuple[Tensor | None, ...]

# For each operator, what adds a call to autograd's graph, given its arguments and `(result,)`.
record: dict[str, Callable[..., Tensor]] = {}
uses_forward_mode = False


def register_derivatives(name: str, gradients: Callable[..., Gradients] | None) -> None:
    """For an operator that is bilinear in its first two arguments, and adds any other floats.

    `gradients` takes which ones are needed, the result's, and the operator's arguments.
    """
    operator = getattr(ops, name).default

    class Derivatives(_SingleLevelFunction):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            a, b, *rest, (result,) = arguments
            ctx.set_materialize_grads(False)
            ctx.is_fp8 = gradients is None or a.element_size() == 1
            ctx.result_shape = result.shape
            # The rest without its addends, and without the promise that b is constant.
            ctx.rest = [None if _is_float(x) else False if x is True else x for x in rest]
            # Saved only so that autograd notices if they change.
            indices = [x for x in ctx.rest if isinstance(x, Tensor)]
            ctx.save_for_forward(a, b)
            # An operand's values matter only to the other's gradient.
            ctx.shapes = a.shape, b.shape
            kept = a if b.requires_grad else None, b if a.requires_grad else None
            ctx.save_for_backward(*kept, *indices)
            return result

        @staticmethod
        def backward(ctx: Any, grad: Tensor | None) -> Gradients:
            _refuse_fp8(ctx)
            needed = ctx.needs_input_grad
            found: Gradients = ()
            if grad is not None and gradients is not None:
                operands = [
                    grad.new_empty(()).expand(shape) if kept is None else kept
                    for kept, shape in zip(ctx.saved_tensors, ctx.shapes, strict=False)
                ]
                found = gradients(needed, grad, *operands, *ctx.rest)
            # Autograd itself sums a gradient over what its argument was broadcast along.
            return (*found, *(grad if wanted else None for wanted in needed[len(found) :]))

        @staticmethod
        def jvp(ctx: Any, a_tangent: Any, b_tangent: Any, *addends: Any) -> Any:
            _refuse_fp8(ctx)
            # Autograd has turned it off, but an outer jvp needs this one's derivative.
            with forward_ad._set_fwd_grad_enabled(True):
                a, b = (torch._unpack_dual(x, 0).primal for x in ctx.saved_tensors)
                pairs = [(a_tangent, b), (a, b_tangent)]
                terms = [
                    operator(x, y, *ctx.rest) for x, y in pairs if x is not None and y is not None
                ]
                terms += [x.expand(ctx.result_shape) for x in addends if x is not None]
                return sum(terms)

    record[name] = type(f"tilewise_{name}", (Derivatives,), {}).apply  # type: ignore[attr-defined]

    def kernel(*arguments: Any) -> Any:
        inform_flop_counters()
        is_differentiated = _is_differentiated(arguments)
        if is_differentiated and name == "linear" and arguments[4] in ACTIVATIONS:
            return _linear_in_steps(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            result = operator(*arguments)
        if not is_differentiated:
            return result
        with enable_single_level_autograd_function():
            return record[name](*arguments, (result,))

    torch.library.impl(f"tilewise::{name}", "Autograd", kernel)


def _is_differentiated(arguments: Sequence[Any]) -> bool:
    global uses_forward_mode
    # It stays set, as compiled code opens a dual level without telling `forward_ad`.
    uses_forward_mode = uses_forward_mode or forward_ad._current_level >= 0
    if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in arguments):
        return True
    return uses_forward_mode and _has_tangent(arguments)


def _has_tangent(arguments: Sequence[Any]) -> bool:
    dense = [x for x in arguments if _is_float(x) and x.layout == torch.strided]
    with torch._C._DisableTorchDispatch():
        return any(not x.is_inference() and torch._unpack_dual(x, 0)[1] is not None for x in dense)


def reaches_forward_mode(arguments: Sequence[Any]) -> bool:
    """Whether the dispatcher would take a call to autograd, which would find a tangent."""
    autograd = torch._C.DispatchKey.AutogradFunctionality
    return not torch._C._dispatch_tls_is_dispatch_key_excluded(autograd) and _has_tangent(arguments)


def _is_float(argument: object) -> bool:
    return isinstance(argument, Tensor) and argument.is_floating_point()


def _refuse_fp8(ctx: Any) -> None:
    if ctx.is_fp8:
        raise RuntimeError("a GEMM of FP8 operands has no gradient; detach them and their scales")


def _linear_in_steps(
    x: Tensor, weight: Tensor, bias: Any, residual: Any, activation: str, constant_weight: bool
) -> Tensor:
    """The activation's derivative needs its input, which the fused kernel doesn't keep."""
    result = ACTIVATIONS[activation](ops.linear(x, weight, bias, None, None, constant_weight))
    return result if residual is None else result + residual


def as_rows(tensor: Tensor) -> Tensor:
    return tensor[None] if tensor.dim() == 1 else tensor.flatten(0, -2)


def matmul_gradients(needed: Sequence[bool], grad: Tensor, a: Tensor, b: Tensor) -> Gradients:
    left = a[None] if a.dim() == 1 else a
    right = b[:, None] if b.dim() == 1 else b
    grad = grad.unsqueeze(-1) if b.dim() == 1 else grad
    grad = grad.unsqueeze(-2) if a.dim() == 1 else grad
    a_grad = ops.matmul.default(grad, right.mT) if needed[0] else None
    if not needed[1]:
        return a_grad, None
    if right.dim() == 2:  # The sum over the batch is then part of the GEMM.
        left, grad = as_rows(left), as_rows(grad)
    b_grad = ops.matmul.default(left.mT, grad)
    return a_grad, b_grad.squeeze(-1) if b.dim() == 1 else b_grad


def linear_gradients(
    needed: Sequence[bool], grad: Tensor, x: Tensor, weight: Tensor, *_: object
) -> Gradients:
    return (
        ops.matmul.default(grad, weight) if needed[0] else None,
        ops.matmul.default(as_rows(grad).mT, as_rows(x)) if needed[1] else None,
    )


def grouped_gradients(
    needed: Sequence[bool], grad: Tensor, a: Tensor, b: Tensor, group_rows: Tensor, *rest: Any
) -> Gradients:
    a_grad = ops.grouped_matmul(grad, b.mT, group_rows, *rest) if needed[0] else None
    if a.dim() == 2:
        groups, alignment = b.shape[0], rest[2]
        b_grad = ops.sum_by_group(a, grad, group_rows, groups, alignment) if needed[1] else None
        return a_grad, b_grad
    real = (torch.arange(a.shape[1], device=a.device) < group_rows[:, None])[:, :, None]
    return (
        None if a_grad is None else a_grad.where(real, 0),
        ops.matmul.default(a.where(real, 0).mT, grad.where(real, 0)) if needed[1] else None,
    )


def sum_by_group_gradients(
    needed: Sequence[bool], grad: Tensor, a: Tensor, b: Tensor, group_rows: Tensor, *rest: Any
) -> Gradients:
    arguments = (group_rows, None, None, rest[1], 0)
    return (
        ops.grouped_matmul(b, grad.mT, *arguments) if needed[0] else None,
        ops.grouped_matmul(a, grad, *arguments) if needed[1] else None,
    )
