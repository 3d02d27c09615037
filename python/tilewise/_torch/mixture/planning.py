"""Remembers what the first call of each kind has worked out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from tilewise._torch import runtime

FLOAT_TYPES = (torch.float32, torch.bfloat16, torch.float16)
MOST_EXPERTS = 1024

_MOST_PLANS = 1 << 14
_Plan = TypeVar("_Plan")


class Plans(Generic[_Plan]):
    def __init__(self, make: Callable[..., _Plan]) -> None:
        self._make = make
        self._made: dict[Any, _Plan] = {}

    def get(self, settings: Any, tensors: Iterable[Tensor | None], *arguments: Any) -> _Plan:
        """It is made of the arguments, of which only these settings and layouts may matter."""
        key = [settings]
        for x in tensors:
            key.append(x if x is None else (x.shape, x.stride(), x.dtype, x.device, x.is_neg()))
        try:
            return self._made[tuple(key)]
        except KeyError:
            pass
        plan = self._make(*arguments)
        if len(self._made) >= _MOST_PLANS:
            self._made.clear()
        self._made[tuple(key)] = plan
        return plan


def has_kernels(x: Tensor) -> bool:
    return x.is_cuda and runtime.has_cuda() and torch.cuda.get_device_capability(x.device) >= (8, 0)


def new_tensor(
    gpu: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype
) -> Tensor:
    """The shortcut takes only plain tuples, which a `torch.Size` isn't."""
    if runtime.current_gpu() == gpu:
        return runtime.empty_on_current_gpu(shape, strides, dtype)
    return torch.empty_strided(shape, strides, dtype=dtype, device=gpu)


def packed_strides(shape: Any) -> tuple[int, ...]:
    return tuple(torch.empty(shape, device="meta").stride())


def row_stride(x: Tensor) -> int | None:
    """From row to row, if all axes but the last make the rows of one matrix with no overlap."""
    layout = torch.empty_strided(x.shape, x.stride(), device="meta")
    try:
        rows = layout.view(-1, x.shape[-1])
    except RuntimeError:
        return None
    stride = rows.stride(0) if len(rows) > 1 else x.shape[-1]
    is_plain = (rows.stride(1) == 1 or x.shape[-1] == 1) and not x.is_neg()
    return stride if is_plain and x.shape[-1] <= stride < 2**31 else None


def packed(x: Tensor) -> Tensor:
    """A copy, which also starts on 16 bytes."""
    return x.clone(memory_format=torch.contiguous_format)
