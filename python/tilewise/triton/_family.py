"""The library's Triton family: its rankings, and how the generic GEMM launches a candidate."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilewise import _core
from tilewise.triton._build import Binary, Launch

_BYTES = {"bf16": 2, "f16": 2, "e4m3": 1, "e5m2": 1, "tf32": 4, "f32": 4}


class Candidate(NamedTuple):
    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int
    group_m: int
    split_k: int
    stream_k: int
    register_limit: int = 255


class Pick(NamedTuple):
    place: int
    candidate: Candidate
    predicted_us: float


def rank(
    gemm: Mapping[str, Any], candidates: Sequence[Candidate] | None = None, count: int = 1 << 30
) -> list[Pick]:
    """The legal ones of `candidates`, by default the built-in ones, best first.

    `gemm` has the arguments of `tilewise.select`, and may have `aligned` and `selector`.
    """
    rows = _core.triton_rank(dict(gemm), candidates, count)
    return [Pick(place, Candidate(*fields), us) for place, fields, us in rows]


def vector_width(dtype: str) -> int:
    """The elements in the widest access."""
    return 16 // _BYTES[dtype]


def binary_of(gemm: Mapping[str, Any], candidate: Candidate) -> Binary:
    dtype, out_dtype = gemm["dtype"], gemm["out_dtype"]
    load_width, store_width = vector_width(dtype), vector_width(out_dtype)
    return Binary(
        dtype,
        out_dtype,
        gemm["a_layout"] == "row",
        gemm["b_layout"] == "row",
        load_width if gemm["aligned"] else 1,
        store_width if gemm["n"] % store_width == 0 else 1,
        *candidate[:5],
        shares_k=bool(candidate.stream_k) or candidate.split_k > 1,
    )


def launch_of(gemm: Mapping[str, Any], candidate: Candidate) -> Launch:
    """Raises InputError if the candidate can't run the problem."""
    programs, *sharing = _core.triton_launch(dict(gemm), candidate)
    return Launch(binary_of(gemm, candidate), programs, candidate.group_m, *sharing)


def packed(m: int, n: int, k: int, **kind: Any) -> dict[str, Any]:
    """A problem of packed matrices, by default a BF16 linear layer."""
    gemm = {"m": m, "n": n, "k": k, "batch": 1, "dtype": "bf16", "out_dtype": "bf16"}
    gemm |= {"a_layout": "row", "b_layout": "col", **kind}
    runs = (k if gemm["a_layout"] == "row" else m, n if gemm["b_layout"] == "row" else k)
    return gemm | {"aligned": all(run % vector_width(str(gemm["dtype"])) == 0 for run in runs)}
