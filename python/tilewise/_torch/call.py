"""What a GEMM call consists of, and its checks, which hold for fake tensors too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch import runtime
from tilewise._torch.activations import ACTIVATIONS as ACTIVATIONS
from tilewise._torch.activations import GATED as GATED

SCALE_BLOCK = 128
# The columns of b and the depth that a block's scale may cover, the usual ones first.
SCALE_BLOCKS = tuple((columns, depth) for depth in (128, 32) for columns in (128, 32, 1))
SCALE_TYPES = {"torch.float32": "f32", "torch.bfloat16": "bf16", "torch.float8_e8m0fnu": "e8m0"}
FP8_TYPES = (torch.float8_e4m3fn, torch.float8_e5m2)
PLAIN_TYPES = (torch.bfloat16, torch.float16, torch.float32)
# The groupings in which one a holds the rows of all groups.
SHARE_ROWS = ("contiguous", "unpadded")


class Form(NamedTuple):
    """All that is not a tensor."""

    name: str
    # Whether b and its scales are given as (..., n, k).
    b_transposed: bool = False
    out_dtype: torch.dtype | None = None
    activation: str | None = None
    alpha: float = 1.0
    fast_accumulation: bool = False
    # The one of SCALE_BLOCKS that the scales must be for. By default their shapes tell.
    scale_block: tuple[int, int] | None = None
    # Whether the result is stored as E4M3, with `Extras.d_scales`.
    quantizes: bool = False
    constant_b: bool = False
    # Whether `Extras.group_rows` holds where each group ends.
    by_offsets: bool = False
    expected_m: int = 0
    # Members of the C++ library's Constraints, with their values.
    constraints: tuple[tuple[str, int], ...] = ()


class Extras(NamedTuple):
    """The optional tensors, in the order that `Gemm.run` takes them."""

    bias: Tensor | None = None
    residual: Tensor | None = None
    a_scales: Tensor | None = None
    b_scales: Tensor | None = None
    group_rows: Tensor | None = None
    d_scales: Tensor | None = None
    read_next: Tensor | None = None


NO_EXTRAS = Extras()


class Call(NamedTuple):
    """A valid call. `a` is (..., m, k) and `b` is (..., n, k), and their scales lie likewise."""

    form: Form
    a: Tensor
    b: Tensor
    extras: Extras
    scaling: str
    grouping: str
    # The result's.
    batch: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: torch.dtype
    scale_block: tuple[int, int] | None = None

    def new_result(self) -> Tensor:
        dtype = torch.float8_e4m3fn if self.form.quantizes else self.dtype
        return self.a.new_empty(self.shape, dtype=dtype)


def new_result_scales(a: Tensor, rows: Sequence[int], columns: int) -> Tensor:
    """For a quantised result. A GEMM reads them best if each block's lie together."""
    blocks = _ceil_div(columns, SCALE_BLOCK)
    return a.new_empty((blocks, *rows), dtype=torch.float32).movedim(0, -1)


def checked_call(
    form: Form, a: Tensor, b: Tensor, extras: Extras = NO_EXTRAS, out: Tensor | None = None
) -> Call:
    """Raises InputError, which is the RuntimeError that PyTorch's own operators raise."""
    try:
        _check_devices({"a": a, "b": b, "out": out, **extras._asdict()})
        call = _normalised(form, a, b, extras, _result_type(form, a, b, extras))
        _check_additions(call, out)
        _check_quantizing(call)
    except InputError as error:
        raise InputError(f"{form.name}: {error}") from None
    return call


def require_tf32(form: Form) -> None:
    if not runtime.allows_tf32():
        _refuse(
            f"{form.name}: float32 is multiplied as TF32 only, which PyTorch is set not to allow; "
            "call torch.set_float32_matmul_precision('high'), or use bfloat16 or float16"
        )


def _refuse(message: str) -> NoReturn:
    raise InputError(message)


def _ceil_div(size: int, step: int) -> int:
    return (size + step - 1) // step


def _size(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "a scalar"


def _check_devices(tensors: dict[str, Tensor | None]) -> None:
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    device = given["a"].device
    for name, tensor in given.items():
        if tensor.device != device:
            _refuse(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{device} and {tensor.device}; {name} is on the second"
            )
        if tensor.layout != torch.strided or tensor.is_nested:
            _refuse(f"{name} is sparse or nested; expected a dense tensor")
    if device.type not in (runtime.DEVICE_TYPE, "meta"):
        _refuse(f"expected CUDA tensors, but they are on {device}; move them with .cuda()")


def _result_type(form: Form, a: Tensor, b: Tensor, extras: Extras) -> torch.dtype:
    if a.dtype != b.dtype:
        _refuse(f"expected both operands to have the same dtype, but got: {a.dtype} != {b.dtype}")
    is_scaled = extras.a_scales is not None or extras.b_scales is not None
    if a.dtype in FP8_TYPES and not is_scaled:
        _refuse(f"{a.dtype} operands need scales; see tilewise.scaled_matmul")
    types = FP8_TYPES if is_scaled else PLAIN_TYPES
    if a.dtype not in types:
        _refuse(f"the operands are {a.dtype}; expected {' or '.join(map(str, types))}")
    dtype = form.out_dtype or (torch.bfloat16 if is_scaled else a.dtype)
    if dtype not in PLAIN_TYPES:
        _refuse(f"the result's dtype is {dtype}; expected {' or '.join(map(str, PLAIN_TYPES))}")
    return dtype


def _normalised(form: Form, a: Tensor, b: Tensor, extras: Extras, dtype: torch.dtype) -> Call:
    least = 1 if extras.a_scales is None and extras.group_rows is None else 2
    if min(a.dim(), b.dim()) < least:
        _refuse(f"both operands need to be at least {least}D, but are {a.dim()}D and {b.dim()}D")
    if form.b_transposed and extras.group_rows is None and b.dim() != 2:
        _refuse(f"the weight is {_size(b.shape)}; expected a matrix")
    left = a[None] if a.dim() == 1 else a
    right = b[None] if b.dim() == 1 else b if form.b_transposed else b.mT
    if left.shape[-1] != right.shape[-1]:
        _refuse(f"shapes cannot be multiplied ({_size(left.shape)} and {_size(right.mT.shape)})")

    m, n = left.shape[-2], right.shape[-2]
    if form.activation not in (None, *ACTIVATIONS):
        _refuse(f"the activation is {form.activation!r}; expected one of {(*ACTIVATIONS, None)}")
    if form.activation in GATED:
        if n % 16 != 0:
            _refuse(
                f"{form.activation} needs [gate | up], each a multiple of 8 features, "
                f"but there are {n}"
            )
        n //= 2
    grouping = "none"
    if extras.group_rows is not None:
        grouping = (_by_offsets if form.by_offsets else _by_rows)(left, right, extras.group_rows)
    if grouping == "along_k":
        if a.dtype in FP8_TYPES or form.activation is not None:
            _refuse("groups along k take neither FP8 operands nor an activation")
        batch = tuple(extras.group_rows.shape)  # type: ignore[union-attr]
    else:
        batch = () if grouping in SHARE_ROWS else _broadcast(left.shape[:-2], right.shape[:-2])
    shape = batch + (m,) * (a.dim() > 1) + (n,) * (b.dim() > 1)
    call = Call(form, left, right, extras, "none", grouping, batch, shape, dtype)
    return _with_scales(call) if a.dtype in FP8_TYPES else call


def _broadcast(left: Sequence[int], right: Sequence[int]) -> tuple[int, ...]:
    rank = max(len(left), len(right))
    pairs = list(zip(*[(1,) * (rank - len(s)) + tuple(s) for s in (left, right)], strict=True))
    for dimension, (one, other) in enumerate(pairs):
        if one != 1 and other != 1 and one != other:
            _refuse(
                f"The size of tensor a ({one}) must match the size of tensor b ({other}) at "
                f"non-singleton dimension {dimension}"
            )
    return tuple(other if one == 1 else one for one, other in pairs)


def expands(shape: Sequence[int], target: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size == 1 or size == to for size, to in pairs)


def _by_offsets(a: Tensor, b: Tensor, offsets: Tensor) -> str:
    if a.dim() != 2 or b.dim() > 3 or (b.dim() == 3 and b.shape[0] == 0):
        _refuse(
            f"the operands are {_size(a.shape)} and {_size(b.mT.shape)}; with offsets, expected "
            "(m, k), and (groups, k, n) or (k, n)"
        )
    has_one_each = offsets.dim() == 1 and (b.dim() == 2 or offsets.shape[0] == b.shape[0])
    if offsets.dtype != torch.int32 or not has_one_each:
        _refuse(
            f"the offsets are {offsets.dtype} of shape {tuple(offsets.shape)}; expected "
            f"torch.int32 of shape ({b.shape[0] if b.dim() == 3 else 'groups'},), each group's end"
        )
    return "unpadded" if b.dim() == 3 else "along_k"


def _by_rows(a: Tensor, b: Tensor, group_rows: Tensor) -> str:
    if (
        b.dim() != 3
        or b.shape[0] == 0
        or a.dim() > 3
        or (a.dim() == 3 and a.shape[0] != b.shape[0])
    ):
        _refuse(
            f"the operands are {_size(a.shape)} and {_size(b.mT.shape)}; expected (m, k) or "
            "(groups, m, k), and (groups, k, n)"
        )
    if group_rows.dtype != torch.int32 or group_rows.shape != a.shape[:1]:
        meaning = "the group of each row" if a.dim() == 2 else "the count of each group's rows"
        _refuse(
            f"{meaning} is given as {group_rows.dtype} of shape {tuple(group_rows.shape)}; "
            f"expected torch.int32 of shape ({a.shape[0]},)"
        )
    return "contiguous" if a.dim() == 2 else "masked"


def _with_scales(call: Call) -> Call:
    """Tells the kind of scaling from the scales' shapes."""
    form, given = call.form, call.extras
    if given.a_scales is None or given.b_scales is None:
        _refuse("expected scales for both operands")
    if not {str(given.a_scales.dtype), str(given.b_scales.dtype)} <= set(SCALE_TYPES):
        _refuse(
            f"the scales are {given.a_scales.dtype} and {given.b_scales.dtype}; "
            f"expected {' or '.join(SCALE_TYPES)}"
        )
    a_scales, b_scales = (
        scales.reshape(-1, 1) if scales.dim() < 2 else scales.mT if turn else scales
        for scales, turn in ((given.a_scales, False), (given.b_scales, not form.b_transposed))
    )
    (m, k), n = call.a.shape[-2:], call.b.shape[-2]
    shapes = a_scales.shape[-2:], b_scales.shape[-2:]

    def shapes_for(columns: int, depth: int) -> tuple[tuple[int, int], ...]:
        return (m, _ceil_div(k, depth)), (_ceil_div(n, columns), _ceil_div(k, depth))

    blocks = (form.scale_block,) if form.scale_block else SCALE_BLOCKS
    if not form.scale_block and expands(shapes[0], (m, 1)) and expands(shapes[1], (n, 1)):
        call = call._replace(scaling="tensor" if shapes == ((1, 1), (1, 1)) else "row")
    elif block := next((each for each in blocks if shapes == shapes_for(*each)), None):
        call = call._replace(scaling="block", scale_block=block)
    b_batch = call.b.shape[:-2] if call.grouping in SHARE_ROWS else call.batch
    if call.scaling == "none" or not (
        expands(a_scales.shape[:-2], call.batch) and expands(b_scales.shape[:-2], b_batch)
    ):
        of_a, of_b = shapes_for(*blocks[0])
        others = (
            " of 128 (or those for a depth of 32, or for 32 or 1 columns), "
            f"{m}x1 and 1x{n} for rows, or single values"
        )
        _refuse(
            f"the scales are {_size(given.a_scales.shape)} and {_size(given.b_scales.shape)}; for "
            f"each matrix, expected {_size(of_a)} and "
            f"{_size(of_b if form.b_transposed else of_b[::-1])} for blocks"
            f"{'' if form.scale_block else others}"
        )
    return call._replace(extras=given._replace(a_scales=a_scales, b_scales=b_scales))


def _check_quantizing(call: Call) -> None:
    if call.form.quantizes and (
        call.form.activation not in GATED
        or call.extras.residual is not None
        or call.dtype == torch.float32
    ):
        _refuse(
            f"quantize needs a gated activation ({', '.join(GATED)}), no residual, and a 16-bit "
            "out_dtype"
        )


def _check_additions(call: Call, out: Tensor | None) -> None:
    bias, residual = call.extras.bias, call.extras.residual
    for name, tensor in (("the bias", bias), ("the residual", residual), ("the output", out)):
        if tensor is not None and tensor.dtype != call.dtype:
            _refuse(f"expected {name} to have the same dtype, {call.dtype}, not {tensor.dtype}")
    n = call.b.shape[-2]
    if bias is not None and (bias.dim() > 1 or not expands(bias.shape, (n,))):
        _refuse(f"the bias is {_size(bias.shape)}; expected a vector of {n}")
    if residual is not None and not expands(residual.shape, call.shape):
        _refuse(f"the residual is {_size(residual.shape)}; expected {_size(call.shape)}")
    if out is not None and out.shape != call.shape:
        _refuse(f"the output is {_size(out.shape)}; expected {_size(call.shape)}")
