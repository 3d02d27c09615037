"""All of a quantised weight but its tensors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._core import InputError

# A stored weight names these by their places, so they only grow.
FORMATS = ("int4", "int8", "mxfp4", "nvfp4", "fp8")
ACTIVATION_FORMATS = (None, "fp8")
INPUT_TYPES = (torch.bfloat16, torch.float16)

FIXED_GROUPS = {"mxfp4": 32, "nvfp4": 16}
STRIP_ROWS = 8
E4M3 = torch.float8_e4m3fn

Blank = tuple[tuple[int, ...], torch.dtype]


@dataclass(frozen=True)
class Form:
    format: str
    group_size: int
    zero_points: bool
    activations: str | None
    shape: tuple[int, ...]
    dtype: torch.dtype
    block_rows: int

    def settings(self) -> tuple[Any, ...]:
        """As the constructor takes them."""
        named = self.format, self.group_size, self.zero_points, self.activations
        return *named, tuple(self.shape), self.dtype, self.block_rows

    @property
    def is_packed(self) -> bool:
        return self.format != "fp8" or self.activations is None

    @property
    def scales_shape(self) -> tuple[int, ...]:
        """Before they are packed."""
        *experts, n, k = self.shape
        return *experts, -(-n // self.block_rows), -(-k // (self.group_size or k))

    def encoded(self) -> Tensor:
        numbers = (
            _core.weight_layout_version,
            FORMATS.index(self.format),
            self.group_size,
            self.zero_points,
            ACTIVATION_FORMATS.index(self.activations),
            INPUT_TYPES.index(self.dtype),
            self.block_rows,
            *self.shape,
        )
        return torch.tensor(numbers, dtype=torch.int64, device="cpu")


def decoded(layout: Tensor) -> Form:
    numbers = layout.flatten().tolist()
    if numbers and numbers[0] != _core.weight_layout_version:
        raise InputError(
            f"the weight was stored in layout {numbers[0]}, but this Tilewise reads layout "
            f"{_core.weight_layout_version}; upgrade it, or quantise the weight again"
        )
    try:
        _, format, group, zeros, activations, dtype, block_rows, *shape = numbers
        named = FORMATS[format], group, bool(zeros), ACTIVATION_FORMATS[activations]
        return Form(*named, tuple(shape), INPUT_TYPES[dtype], block_rows)
    except (ValueError, IndexError, TypeError):
        raise InputError(f"a stored weight's layout, {numbers}, is damaged") from None


def require_among(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")


def require_matrices(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(
            f"{name} has the shape {list(shape)}; expected (n, k) or (experts, n, k), and not empty"
        )


class Checked(NamedTuple):
    core: _core.WeightForm
    # The codes, the groups' scales and the columns' scales.
    blanks: tuple[Blank | None, ...]


@lru_cache(4096)
def checked(form: Form) -> Checked:
    require_among("the format", form.format, FORMATS)
    require_among("activations", form.activations, ACTIVATION_FORMATS)
    require_among("the dtype", form.dtype, INPUT_TYPES)
    require_matrices("the weight", form.shape)
    *experts, n, k = form.shape
    core = _core.WeightForm(
        batch=math.prod(experts),
        n=n,
        k=k,
        packing=form.format,
        group_size=form.group_size,
        zero_points=form.zero_points,
        block_rows=form.block_rows,
        dtype=form.dtype if form.activations is None else "e4m3",
        out_dtype=form.dtype,
    )
    sizes = core.bytes()
    blanks: list[Blank] = [(form.shape, E4M3), (form.scales_shape, torch.float32)]
    if form.is_packed:
        strips = *experts, -(-n // STRIP_ROWS)
        blanks = [((*strips, size // math.prod(strips)), torch.uint8) for size in sizes[:2]]
    blanks.append((form.shape[:-1], torch.float32))
    kept = (blank if size else None for blank, size in zip(blanks, sizes, strict=True))
    return Checked(core, tuple(kept))
