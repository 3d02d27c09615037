"""What the fused operations share: their checks, and the choice of who computes them."""

from __future__ import annotations

from typing import NoReturn

import torch
from torch import Tensor

from tilewise import _core

KERNEL_TYPES = (torch.bfloat16, torch.float16)


def reject(function: str, message: str) -> NoReturn:
    raise _core.InputError(f"tilewise.{function}: {message}")


def require_shape(
    function: str, name: str, tensor: Tensor | None, *sizes: int | tuple[int, ...] | None
) -> None:
    """Each size is a number, a choice of numbers, or None for any."""
    if tensor is None:
        return
    choices = [size if isinstance(size, tuple) or size is None else (size,) for size in sizes]
    if tensor.dim() != len(sizes) or not all(
        allowed is None or any(size == one for one in allowed)
        for size, allowed in zip(tensor.shape, choices, strict=True)
    ):
        texts = (" or ".join(dict.fromkeys(map(str, each or ["any"]))) for each in choices)
        reject(
            function, f"{name} has the shape {list(tensor.shape)}; expected [{', '.join(texts)}]"
        )


def require_one_device(function: str, first: Tensor, **others: Tensor | None) -> None:
    for name, tensor in others.items():
        if tensor is not None and tensor.device != first.device:
            reject(function, f"{name} is on {tensor.device}; expected {first.device}")


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def wants_derivatives(*tensors: Tensor | None) -> bool:
    """Or is under a transform, which the fused operators have no rules for either."""
    return (
        (torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors))
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def is_for_operator(first: Tensor, *others: Tensor | None) -> bool:
    """Whether compiled code should call our kernel. It gets all else as PyTorch's own operators."""
    return (
        torch.compiler.is_compiling()
        and first.is_cuda
        and first.dtype in KERNEL_TYPES
        and not wants_derivatives(first, *others)
    )
