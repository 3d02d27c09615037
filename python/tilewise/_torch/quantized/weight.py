"""Weights in four or eight bits. The C++ library converts them, on the CPU or the GPU."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from tilewise import _core
from tilewise._core import InputError
from tilewise._torch.observers import is_unobserved, require_tensors
from tilewise._torch.operators import define, ops
from tilewise._torch.quantized import forms
from tilewise._torch.quantized.forms import E4M3, FIXED_GROUPS, INPUT_TYPES, STRIP_ROWS, Form
from tilewise._torch.quantized.scales import fitted, for_each_row

Format = Literal["int4", "int8", "mxfp4", "nvfp4", "fp8"]

USUAL_GROUP = 128
# How an operator takes a weight's fields.
WEIGHT_SCHEMA = (
    "str format, int group_size, bool zero_points, str? activations, int[] shape, "
    "ScalarType dtype, int block_rows, Tensor codes, Tensor? group_scales, Tensor? column_scales"
)

_TENSORS = ("codes", "group_scales", "column_scales")
_VALUE_TYPES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


class Codes(NamedTuple):
    """A weight's tensors as `QuantizedWeight.from_codes` takes them."""

    codes: Tensor
    scales: Tensor
    zeros: Tensor | None
    column_scales: Tensor | None


@dataclass(frozen=True, eq=False)
class QuantizedWeight(Form):
    """An (n, k) or (experts, n, k) weight, laid out for the kernels. See `tilewise.quantize`.

    Attributes:
        group_size: The weights of a row that share a scale; 0 for all.
        activations: "fp8" if its layer quantises the input too.
        dtype: Of its layer's input and result.
        block_rows: The rows that share a scale, which is 1 unless all is FP8.
        codes: Bytes, with a row for each 8 of the weight's; `group_scales` lie likewise. If all is
            FP8, they are plain E4M3 and float32 matrices.
        column_scales: A float32 for each of the n outputs, if the format has them.
    """

    codes: Tensor = field(repr=False)
    group_scales: Tensor | None = field(repr=False)
    column_scales: Tensor | None = field(repr=False)

    # Two of one form may have other values.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        if not torch.compiler.is_dynamo_compiling():
            object.__setattr__(self, "shape", torch.Size(self.shape))
            _ = self.core

    @cached_property
    def core(self) -> _core.WeightForm:
        """Only a weight whose tensors fit its form has one, since the kernels trust them."""
        core, blanks = forms.checked(self.form)
        for name, tensor, blank in zip(_TENSORS, self.tensors, blanks, strict=True):
            found = None if tensor is None else (tuple(tensor.shape), tensor.dtype)
            if found != blank:
                raise InputError(f"the {name} of {self} are {found}; expected {blank}")
            if tensor is not None and (tensor.device != self.device or not tensor.is_contiguous()):
                raise InputError(f"the {name} of {self} must be contiguous, and on {self.device}")
        return core

    @property
    def form(self) -> Form:
        return Form(*self.settings())

    @property
    def tensors(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        return self.codes, self.group_scales, self.column_scales

    @property
    def device(self) -> torch.device:
        return self.codes.device

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors if tensor is not None)

    @property
    def activation_scaling(self) -> Literal["row", "block"] | None:
        """How its layer quantises the input. Blocks are `group_size` deep."""
        if self.activations is None:
            return None
        return "block" if self.format == "fp8" and self.group_size else "row"

    @staticmethod
    def from_codes(
        format: Format,
        codes: Tensor,
        scales: Tensor | None,
        zeros: Tensor | None = None,
        column_scales: Tensor | None = None,
        *,
        dtype: torch.dtype,
        activations: Literal["fp8"] | None = None,
    ) -> QuantizedWeight:
        """Packs a weight of `(code's value - zero) * scale * column scale`, changing no code.

        Args:
            codes: (..., n, k) uint8, one code in each, or float8_e4m3fn. An integer's zero is 8 or
                128 unless `zeros` has one for each scale.
            scales: (..., n, k / group size). MXFP4's and NVFP4's may be their bytes. FP8's may also
                be one value, one for each row, blocks, or None.
            column_scales: For NVFP4 and FP8: one value, one for each expert, or (..., n).
        """
        forms.require_among("the format", format, forms.FORMATS)
        given = [each for each in (codes, scales, zeros, column_scales) if each is not None]
        require_tensors(codes, *given)
        forms.require_matrices("codes", codes.shape)
        if any(each.device != codes.device for each in given):
            raise InputError(f"the codes are on {codes.device}, but their scales or zeros aren't")
        if codes.dtype != torch.uint8 and (codes.dtype, format) != (E4M3, "fp8"):
            raise InputError(f"the codes of {format} are {codes.dtype}; expected torch.uint8")
        if scales is None:
            scales = torch.ones((), device=codes.device)
        if zeros is not None and (zeros.shape != scales.shape or zeros.is_floating_point()):
            raise InputError(
                f"the zeros are {zeros.dtype} of the shape {list(zeros.shape)}; expected integers "
                f"of the scales' shape, {list(scales.shape)}"
            )
        if zeros is not None and zeros.dtype != torch.uint8:
            if not zeros.is_meta and not torch.equal(zeros, zeros.to(torch.uint8).to(zeros.dtype)):
                raise InputError("a zero point is not from 0 to 255; expected unsigned codes")
            zeros = zeros.to(torch.uint8)
        form = Form(format, 0, zeros is not None, activations, tuple(codes.shape), dtype, 1)
        form, scales = fitted(form, scales.detach())
        if column_scales is not None:
            column_scales = for_each_row(form, column_scales.detach())
        return _from_plain(form, Codes(codes, scales, zeros, column_scales))

    def to_codes(self) -> Codes:
        """What `from_codes` would make this weight of. The scales are float32."""
        shape, new = self.scales_shape, self.codes.new_empty
        plain = Codes(
            new(self.shape, dtype=torch.uint8),
            new(shape, dtype=torch.float32),
            new(shape, dtype=torch.uint8) if self.zero_points else None,
            None if self.column_scales is None else torch.empty_like(self.column_scales),
        )
        if not self.codes.is_meta:
            self.core.unpack(*self.memory(), _addresses(plain))
        return plain

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        """What the kernels multiply by, by default as `self.dtype`.

        That is each code's value times its scale, rounded once to `self.dtype` unless the
        activations are FP8, and then times its column's scale. float32 spares a second rounding.
        """
        dtype = dtype or self.dtype
        forms.require_among("the dtype", dtype, tuple(_VALUE_TYPES))
        if is_unobserved(self.codes, self.codes):
            return _dequantized(self, dtype)
        return ops.dequantize(dtype, *self.fields())

    def to(self, *arguments: Any, **keywords: Any) -> QuantizedWeight:
        """As `Tensor.to`. Another dtype repacks it, which rounds 16-bit scales again."""
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*arguments, **keywords)
        moved = self
        if device is not None:
            moved = self._with(
                self.shape, lambda tensor: tensor.to(device, non_blocking=non_blocking)
            )
            moved = self if moved.codes is self.codes else moved
        if dtype is None or dtype == self.dtype:
            return moved
        if self.activations is not None:
            return replace(moved, dtype=dtype)
        return _from_plain(replace(self.form, dtype=dtype), moved.to_codes())

    def cuda(self, device: int | torch.device | None = None) -> QuantizedWeight:
        return self.to("cuda" if device is None else device)

    def cpu(self) -> QuantizedWeight:
        return self.to("cpu")

    @staticmethod
    def cat(parts: Iterable[QuantizedWeight]) -> QuantizedWeight:
        """Joins weights of one format along n, changing no value."""
        parts = list(parts)
        _require_alike(parts, lambda form: (*form.shape[:-2], form.shape[-1]))
        *experts, _, k = parts[0].shape
        shape = (*experts, sum(part.shape[-2] for part in parts), k)
        form = replace(parts[0].form, shape=shape)
        if all(part.block_rows == form.block_rows for part in parts) and all(
            part.shape[-2] % part._row_step() == 0 for part in parts[:-1]
        ):
            return with_tensors(form, *_joined(len(experts), [part.tensors for part in parts]))
        plain = _joined(len(experts), [part._codes_by_row() for part in parts])
        return _from_plain(replace(form, block_rows=1), Codes(*plain))

    @staticmethod
    def stack(parts: Iterable[QuantizedWeight]) -> QuantizedWeight:
        """Makes (n, k) weights the experts of one."""
        parts = list(parts)
        _require_alike(parts, lambda form: (*form.shape, form.block_rows))
        form = replace(parts[0].form, shape=(len(parts), *parts[0].shape))
        stacked = [[None if each is None else each[None] for each in p.tensors] for p in parts]
        return with_tensors(form, *_joined(0, stacked))

    def __getitem__(self, index: int | slice) -> QuantizedWeight:
        """An expert, or a slice of the experts or of a matrix's rows. It is a view if it can be."""
        if not isinstance(index, slice):
            if len(self.shape) != 3:
                raise InputError(f"{self} has no experts; take its rows by a slice")
            return self._with(self.shape[1:], lambda tensor: tensor[operator.index(index)])
        taken = range(self.shape[0])[index]
        shape = (len(taken), *self.shape[1:])
        forms.require_matrices("the slice", shape)
        if len(self.shape) == 3:
            return self._with(shape, lambda tensor: tensor[index].contiguous())
        step = self._row_step()
        if (
            taken.step != 1
            or taken.start % step
            or (taken.stop % step and taken.stop != self.shape[0])
        ):
            plain = (None if each is None else each[index] for each in self._codes_by_row())
            return _from_plain(replace(self.form, shape=shape, block_rows=1), Codes(*plain))
        steps = (step if self.is_packed else 1, step, 1)
        views = (
            None if tensor is None else tensor[taken.start // rows : -(-taken.stop // rows)]
            for tensor, rows in zip(self.tensors, steps, strict=True)
        )
        return with_tensors(replace(self.form, shape=shape), *views)

    def state_dict(self) -> dict[str, Tensor]:
        """Tensors alone, for any file format. "layout" holds the rest, and the layout's version."""
        named = zip(_TENSORS, self.tensors, strict=True)
        return {"layout": self.encoded()} | {k: v for k, v in named if v is not None}

    @staticmethod
    def from_state_dict(state: Mapping[str, Tensor]) -> QuantizedWeight:
        if missing := {"layout", "codes"} - set(state):
            raise InputError(f"a stored weight lacks {' and '.join(sorted(missing))}")
        form = forms.decoded(state["layout"])
        return with_tensors(form, state["codes"], *map(state.get, _TENSORS[1:]))

    def __getstate__(self) -> dict[str, Any]:
        # As a list, it is readable wherever `torch.load` maps the tensors.
        return self.state_dict() | {"layout": self.encoded().tolist()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        layout = torch.tensor(state["layout"], device="cpu")
        vars(self).update(vars(self.from_state_dict(state | {"layout": layout})))

    def fields(self) -> tuple[Any, ...]:
        """As `WEIGHT_SCHEMA` and the constructor take them."""
        return *self.settings(), *self.tensors

    def memory(self) -> tuple[tuple[int, int, int], int]:
        """The tensors' addresses, and their GPU or -1."""
        codes, groups, columns = self.codes, self.group_scales, self.column_scales
        if not codes.is_cuda and not codes.is_cpu:
            raise InputError(f"the weight is on {self.device}; expected the CPU or a CUDA GPU")
        return (
            codes.data_ptr(),
            0 if groups is None else groups.data_ptr(),
            0 if columns is None else columns.data_ptr(),
        ), codes.get_device()

    def _with(self, shape: tuple[int, ...], change: Any) -> QuantizedWeight:
        changed = (None if tensor is None else change(tensor) for tensor in self.tensors)
        return with_tensors(replace(self.form, shape=shape), *changed)

    def _row_step(self) -> int:
        """Its tensors can be cut at multiples of so many rows."""
        return STRIP_ROWS if self.is_packed else self.block_rows

    def _codes_by_row(self) -> Codes:
        plain = self.to_codes()
        scales = plain.scales.repeat_interleave(self.block_rows, -2)
        return plain._replace(scales=scales[..., : self.shape[-2], :])


def with_tensors(form: Form, *tensors: Any) -> QuantizedWeight:
    return QuantizedWeight(*form.settings(), *tensors)


def quantize(
    weight: Tensor,
    format: Format,
    group_size: int | None = USUAL_GROUP,
    *,
    zero_points: bool = False,
    activations: Literal["fp8"] | None = None,
    dtype: torch.dtype | None = None,
) -> QuantizedWeight:
    """Rounds an (n, k) or (experts, n, k) weight to the nearest codes, on its own device.

    Args:
        group_size: The weights of a row that share a scale: a power of two from 32 to 1024, or
            None, 0 or -1 for all. MXFP4 and NVFP4 have their own, 32 and 16.
        zero_points: Gives each group of integers its own range, instead of one around zero.
        activations: With "fp8", the layer quantises its input too, and multiplies in FP8. FP8
            weights then have square blocks of `group_size`, which is 128 or 32, or a scale a row.
        dtype: Of the layer's input. By default the weight's, or bfloat16 if that is float32.
    """
    require_tensors(weight)
    forms.require_among("the weight's dtype", weight.dtype, tuple(_VALUE_TYPES))
    forms.require_among("the format", format, forms.FORMATS)
    forms.require_matrices("the weight", weight.shape)
    group = 0 if group_size is None or group_size == -1 else operator.index(group_size)
    if format in FIXED_GROUPS:
        group = FIXED_GROUPS[format] if group == USUAL_GROUP else group
    elif group == weight.shape[-1] and (group & (group - 1) or not 32 <= group <= 1024):
        group = 0
    dtype = dtype or (weight.dtype if weight.dtype in INPUT_TYPES else torch.bfloat16)
    form = Form(format, group, bool(zero_points), activations, tuple(weight.shape), dtype, 1)
    if not form.is_packed and group:
        form = replace(form, block_rows=group)
    result = _empty(form, weight.device)
    if not weight.is_meta:
        values = weight.detach().resolve_neg()
        strides = (0, *values.stride())[-3:]
        if not values.data_ptr():
            raise InputError(f"the weight is a {type(weight).__name__} with no memory of its own")
        result.core.quantize(
            *result.memory(), values.data_ptr(), _VALUE_TYPES[values.dtype], strides
        )
    return result


def _empty(form: Form, device: torch.device) -> QuantizedWeight:
    tensors: list[Any] = [
        None if blank is None else torch.empty(blank[0], dtype=blank[1], device=device)
        for blank in forms.checked(form).blanks
    ]
    return with_tensors(form, *tensors)


def _addresses(tensors: Iterable[Tensor | None]) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


def _from_plain(form: Form, plain: Codes) -> QuantizedWeight:
    weight = _empty(form, plain.codes.device)
    if not plain.codes.is_meta:
        tensors = [None if each is None else each.resolve_neg().contiguous() for each in plain]
        weight.core.pack(*weight.memory(), _addresses(tensors))
    return weight


def _require_alike(parts: list[QuantizedWeight], sizes_of: Any) -> None:
    if not parts or not all(isinstance(part, QuantizedWeight) for part in parts):
        raise InputError("expected one or more QuantizedWeights to join")
    kinds = [(replace(p.form, shape=sizes_of(p.form), block_rows=1), p.device) for p in parts]
    for part, kind in zip(parts, kinds, strict=True):
        if kind != kinds[0]:
            raise InputError(
                f"{parts[0]} on {kinds[0][1]} can't be joined with {part} on {kind[1]}"
            )


def _joined(axis: int, parts: list[Any]) -> list[Any]:
    return [None if each[0] is None else torch.cat(each, axis) for each in zip(*parts, strict=True)]


def _dequantized(weight: QuantizedWeight, dtype: torch.dtype) -> Tensor:
    values = weight.codes.new_empty(weight.shape, dtype=dtype)
    if not values.is_meta:
        weight.core.dequantize(*weight.memory(), values.data_ptr(), _VALUE_TYPES[dtype])
    return values


define(
    f"dequantize(ScalarType to, {WEIGHT_SCHEMA}) -> Tensor",
    lambda to, *fields: _dequantized(QuantizedWeight(*fields), to),
    lambda to, *fields: fields[7].new_empty(fields[4], dtype=to),
)
# Pickles name it by its public path, and `torch.load` takes it with `weights_only`.
QuantizedWeight.__module__ = "tilewise"
torch.serialization.add_safe_globals([QuantizedWeight])
