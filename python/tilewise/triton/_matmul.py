"""The generic GEMM on PyTorch's tensors."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton

from tilewise._torch.derivatives import Gradients, register_derivatives
from tilewise._torch.observers import is_unobserved
from tilewise._torch.operators import define, ops
from tilewise.triton._arrivals import Arrivals
from tilewise.triton._build import Launch
from tilewise.triton._family import launch_of, rank
from tilewise.triton._kernel import gemm

_DTYPES = {torch.bfloat16: "bf16", torch.float16: "f16"}

_arrivals_on = functools.cache(Arrivals)


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b` in BF16 or FP16, summed in FP32, by a Triton kernel that is picked and not timed.

    Shapes broadcast as in `torch.matmul`. The same call always gives the same bits.
    """
    _check(a, b)
    rows = a if a.dim() > 1 else a[None]
    columns = b if b.dim() > 1 else b[:, None]
    (m, k), n = rows.shape[-2:], columns.shape[-1]
    if columns.dim() == 2:
        batch = rows.shape[:-2]
        left, right = rows.reshape(1, math.prod(batch) * m, k), columns[None]
    else:
        batch = torch.broadcast_shapes(rows.shape[:-2], columns.shape[:-2])
        left = rows.expand(*batch, m, k).reshape(math.prod(batch), m, k)
        right = columns.expand(*batch, k, n).reshape(math.prod(batch), k, n)
    d = _product(left, right) if is_unobserved(a, b) else ops.triton_matmul(left, right)
    return d.view((*batch, *a.shape[-2:-1], *b.shape[1:][-1:]))


def _check(a: torch.Tensor, b: torch.Tensor) -> None:
    for name, operand in (("a", a), ("b", b)):
        if not isinstance(operand, torch.Tensor):
            raise TypeError(f"{name} is a {type(operand).__name__}; expected a tensor")
        if operand.dim() == 0:
            raise RuntimeError(f"{name} is a scalar; expected at least one dimension")
    if a.device != b.device or not (a.is_cuda or triton.knobs.runtime.interpret):
        raise RuntimeError(f"a is on {a.device} and b on {b.device}; expected both on one GPU")
    if a.dtype != b.dtype or a.dtype not in _DTYPES:
        raise RuntimeError(
            f"a is {a.dtype} and b is {b.dtype}; expected both bfloat16, or both float16"
        )
    if a.shape[-1] != b.shape[-min(2, b.dim())]:
        raise RuntimeError(f"shapes {tuple(a.shape)} and {tuple(b.shape)} cannot be multiplied")


class _Operand(NamedTuple):
    tensor: torch.Tensor
    along_k: bool
    stride: int
    batch_stride: int
    aligned: bool


def _operand(tensor: torch.Tensor) -> _Operand:
    """Of matrices whose last axis is k. It is copied if negated, or if no axis is packed."""
    batch, lines, k = tensor.shape
    if tensor.is_neg() or 1 not in tensor.stride()[1:]:
        tensor = tensor.clone(memory_format=torch.contiguous_format)
    batch_stride, line_stride, k_stride = tensor.stride()
    along_k = k_stride == 1
    run, runs, stride = (k, lines, line_stride) if along_k else (lines, k, k_stride)
    stride = stride if runs > 1 else 0
    batch_stride = batch_stride if batch > 1 else 0
    spans = (run | stride | batch_stride) * tensor.element_size()
    return _Operand(tensor, along_k, stride, batch_stride, (spans | tensor.data_ptr()) % 16 == 0)


@functools.lru_cache(maxsize=4096)
def _pick(
    device: torch.device,
    sizes: tuple[int, ...],
    dtype: str,
    layouts: tuple[str, str],
    aligned: bool,
) -> Launch:
    """For `device`, which must be the current one."""
    problem: dict[str, Any] = dict(zip(("batch", "m", "n", "k"), sizes, strict=True))
    problem |= {"dtype": dtype, "out_dtype": dtype, "aligned": aligned}
    problem |= {"a_layout": layouts[0], "b_layout": layouts[1]}
    return launch_of(problem, rank(problem, count=1)[0].candidate)


def _product(a: torch.Tensor, b: torch.Tensor, launch: Launch | None = None) -> torch.Tensor:
    """Of two batches of as many matrices."""
    (batch, m, k), n = a.shape, b.shape[2]
    d = a.new_empty((batch, m, n))
    if d.numel() == 0 or k == 0:
        return d.zero_()
    left, right = _operand(a), _operand(b.mT)
    with torch.cuda.device(a.get_device()):
        if launch is None:
            layouts = ("row" if left.along_k else "col", "col" if right.along_k else "row")
            aligned = left.aligned and right.aligned
            launch = _pick(a.device, (batch, m, n, k), _DTYPES[a.dtype], layouts, aligned)
        parts = arrivals = None
        if launch.binary.shares_k:
            parts = a.new_empty(launch.part_elements(), dtype=torch.float32)
            arrivals = _arrivals_on(a.device).take(launch.shared_tiles)
        gemm[(launch.programs,)](
            *(left.tensor, right.tensor, d, parts, arrivals, m, n, k),
            *(left.stride, right.stride, left.batch_stride, right.batch_stride),
            *launch.schedule(),
            **launch.binary.constants(),
            **launch.binary.options(),
        )
    return d


def _gradients(
    needed: Sequence[bool], grad: torch.Tensor, a: torch.Tensor, b: torch.Tensor
) -> Gradients:
    return matmul(grad, b.mT) if needed[0] else None, matmul(a.mT, grad) if needed[1] else None


define(
    "triton_matmul(Tensor a, Tensor b) -> Tensor",
    _product,
    lambda a, b: a.new_empty((*a.shape[:2], b.shape[2])),
)
register_derivatives("triton_matmul", _gradients)
