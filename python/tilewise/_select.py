"""Choosing and compiling GEMM kernels, for which no GPU is needed."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from tilewise import _core

if TYPE_CHECKING:
    from typing_extensions import Unpack

DeviceName = str | os.PathLike[str] | None


class GemmOptions(TypedDict, total=False):
    """What describes a GEMM besides its sizes, and what limits the choice of its kernel."""

    dtype: object
    # Packed weights: "int4", "int8", "mxfp4", "nvfp4" or "fp8".
    b_dtype: object
    group_size: int
    zero_points: bool
    a_layout: Literal["row", "col"]
    b_layout: Literal["row", "col"]
    out_dtype: object
    epilogue: str
    # "none", "tensor", "row", "block", or with other blocks like "block_32x32_e8m0".
    scaling: str
    fast_accumulation: bool
    batch: int
    grouping: Literal["none", "contiguous", "masked", "unpadded", "along_k"]
    expected_m: int
    top_k: int
    gathers: bool

    block_multiple_m: int
    block_multiple_n: int
    sms: int
    group_alignment: int
    batch_invariant: bool
    use_tuned: bool


@dataclass(frozen=True)
class Pick:
    """A kernel, and the time that it should take. With `swap_ab`, its m is the problem's n."""

    swap_ab: bool
    tile_m: int
    tile_n: int
    tile_k: int
    stages: int
    schedule: str
    cluster_m: int
    cluster_n: int
    split_k: int
    persistent: bool
    store: str
    raster: str
    swizzle: int
    predicted_us: float
    tuned: bool

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def select(
    m: int, n: int, k: int, *, device: DeviceName = None, **options: Unpack[GemmOptions]
) -> Pick:
    """The kernel that runs D[m,n] = A[m,k] · B[k,n].

    `device` is a name such as "h100" or a calibration file; by default, the current GPU.
    """
    return rank(m, n, k, 1, device=device, **options)[0]


def rank(
    m: int,
    n: int,
    k: int,
    count: int = 10,
    *,
    device: DeviceName = None,
    **options: Unpack[GemmOptions],
) -> list[Pick]:
    """The first `count` picks, or as many as there are."""
    if operator.index(count) < 0:
        raise _core.InputError(f"count is {count}; expected 0 or more")
    arguments = {**_sizes((m, n, k)), "device": _name_of(device), **options}
    return [Pick(*fields) for fields in _core.rank(arguments, min(count, sys.maxsize))]


def explain(
    m: int, n: int, k: int, *, device: DeviceName = None, **options: Unpack[GemmOptions]
) -> str:
    """Why `select` picks what it does, in lines for people."""
    return _core.explain({**_sizes((m, n, k)), "device": _name_of(device), **options})


def precompile(
    problems: Iterable[Sequence[int] | Mapping[str, Any]],
    *,
    m_range: tuple[int, int] | None = None,
    device: DeviceName = None,
    **options: Unpack[GemmOptions],
) -> int:
    """Compiles the problems' kernels into the cache, on all cores, and returns how many they are.

    A problem is `(m, n, k)`, or a mapping of those and any options of its own. With `m_range`, a
    few kernels a problem serve every m from its first number to its second, and m may be left out.
    """
    if m_range is not None and not (isinstance(m_range, tuple | list) and len(m_range) == 2):
        raise TypeError(f"m_range is {m_range!r}; expected (low, high), both included")
    arguments = []
    for problem in problems:
        own = dict(problem) if isinstance(problem, Mapping) else _sizes(problem)
        if any(own.get(size) is None for size in ("nk" if m_range else "mnk")):
            raise _core.InputError(f"the problem {problem!r} lacks one of m, n and k")
        arguments.append({**options, **own})
    return _core.precompile(arguments, m_range, _name_of(device))


def _sizes(problem: Sequence[int]) -> dict[str, Any]:
    if not hasattr(problem, "__len__") or len(problem) != 3 or None in problem:
        raise TypeError(f"a problem is {problem!r}; expected three integers, (m, n, k)")
    return dict(zip("mnk", problem, strict=True))


def _name_of(device: DeviceName) -> str | None:
    if not isinstance(device, str | os.PathLike | None):
        raise TypeError(f"device is {device!r}; expected a name such as 'h100', or a file")
    return None if device is None else os.fspath(device)
