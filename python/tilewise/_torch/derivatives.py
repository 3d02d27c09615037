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

from tilewise._torch.activations import ACTIVATIONS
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
    names = [parameter.name for parameter in operator._schema.arguments]

    class Derivatives(_SingleLevelFunction):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            a, b, *rest, (result,) = arguments
            ctx.set_materialize_grads(False)
            ctx.is_fp8 = gradients is None or a.element_size() == 1
            ctx.result_shape = result.shape
            # The rest without its addends, and without the promise that b is constant.
            ctx.rest = [
                None if _is_float(x) else False if of_x.startswith("constant_") else x
                for x, of_x in zip(rest, names[2:], strict=False)
            ]
            # Saved only so that autograd notices if they change.
            indices = [x for x in ctx.rest if isinstance(x, Tensor)]
            ctx.save_for_forward(a, b)
            # An operand's values matter only to the other's gradient.
            ctx.layouts = [(x.shape, x.stride(), x.dtype) for x in (a, b)]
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
                    _without_values(*layout) if kept is None else kept
                    for kept, layout in zip(ctx.saved_tensors, ctx.layouts, strict=False)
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
        if is_differentiated:
            named = dict(zip(names, arguments, strict=False))
            if named.get("read_next") is not None:
                return operator(**named | {"read_next": None})
            if named.get("activation") in ACTIVATIONS:
                return _in_steps(operator, named)
        with torch._C._AutoDispatchBelowAutograd():
            result = operator(*arguments)
        if not is_differentiated:
            return result
        with enable_single_level_autograd_function():
            return record[name](*arguments, (result,))

    torch.library.impl(f"tilewise::{name}", "Autograd", kernel)


def _without_values(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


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


def _in_steps(operator: Any, named: dict[str, Any]) -> Tensor:
    """The activation's derivative needs its input, which the fused kernel doesn't keep."""
    plain = named | dict.fromkeys(named.keys() & {"activation", "residual"})
    result = ACTIVATIONS[named["activation"]](operator(**plain))
    return result if named.get("residual") is None else result + named["residual"]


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
    needed: Sequence[bool],
    grad: Tensor,
    a: Tensor,
    b: Tensor,
    group_rows: Tensor,
    a_scales: None,
    b_scales: None,
    alignment: int,
    expected_m: int,
    by_offsets: bool = False,
    *_: object,
) -> Gradients:
    """None of them waits for the GPU. With offsets, each is one launch."""

    def grouped(left: Tensor, right: Tensor, rows: Tensor, are_ends: bool = by_offsets) -> Tensor:
        others = (None, None, alignment, expected_m, are_ends)
        return ops.grouped_matmul.default(left, right, rows, *others)

    grad = grad.to(a.dtype)
    if b.dim() == 2:
        return (
            grouped(b, grad.mT, group_rows).mT if needed[0] else None,
            grouped(a.mT, grad, group_rows) if needed[1] else None,
        )
    a_grad = grouped(grad, b.mT, group_rows) if needed[0] else None
    if a.dim() == 3:
        real = (torch.arange(a.shape[1], device=grad.device) < group_rows[:, None])[:, :, None]
        return (
            None if a_grad is None else a_grad.where(real, 0),
            ops.matmul.default(a.where(real, 0).mT, grad.where(real, 0)) if needed[1] else None,
        )
    if not needed[1]:
        return a_grad, None
    ends = group_rows
    if not by_offsets:
        if torch.is_grad_enabled():  # The next derivative would be undefined in the padding.
            real = ((group_rows >= 0) & (group_rows < b.shape[0]))[:, None]
            a, grad = a.where(real, 0), grad.where(real, 0)
        order, ends = _without_padding(group_rows, b.shape[0])
        a, grad = a.index_select(0, order), grad.index_select(0, order)
    if b.stride(-2) == 1:  # Autograd would copy a weight's gradient that lay otherwise.
        return a_grad, grouped(grad.mT, a, ends, True).mT
    return a_grad, grouped(a.mT, grad, ends, True)


def _without_padding(group_rows: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """An order of contiguous groups' rows that puts all padding last, and the groups' ends then."""
    owners, order = group_rows.where(group_rows >= 0, groups).sort(stable=True)
    each = torch.arange(groups, dtype=owners.dtype, device=owners.device)
    return order, torch.searchsorted(owners, each, right=True, out_int32=True)
