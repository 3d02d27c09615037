"""Finds the GEMM, and its configuration, among the arguments of somebody else's kernel."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from tilewise._core import InputError
from tilewise.triton._family import Candidate

Names = Mapping[str, str | Callable[[dict[str, Any]], Any]]

_TILE = "(BLOCK|BLOCKSIZE|TILE|TILESIZE|BLK|B){0}|{0}(BLOCK|BLOCKSIZE|TILE)"

# What kernels call things, in capitals and without underscores.
_USUAL_NAMES = {
    "m": "(SIZE)?M|MSIZE",
    "n": "(SIZE)?N|NSIZE",
    "k": "(SIZE)?K|KSIZE",
    "batch": "BATCH(SIZE)?",
    "tile_m": _TILE.format("M"),
    "tile_n": _TILE.format("N"),
    "tile_k": _TILE.format("K"),
    "group_m": "GROUP(SIZE)?M",
    "split_k": "SPLITK|KSPLITS?|NUMSPLITS",
    "a": "",
    "b": "",
    "a_layout": "",
    "b_layout": "",
}

# A kernel that doesn't say how it orders its tiles is taken to do so sensibly.
_DEFAULTS = {"batch": 1, "group_m": 8, "split_k": 1}
_DTYPES_BY_SIZE = {1: "e4m3", 2: "bf16"}


def check_names(names: Names) -> None:
    for role, name in names.items():
        if role not in _USUAL_NAMES:
            raise InputError(f"names has {role!r}; expected any of {', '.join(_USUAL_NAMES)}")
        if not isinstance(name, str) and not callable(name):
            raise TypeError(
                f"names[{role!r}] is {name!r}; expected an argument's name or a function"
            )


class Reading:
    """One launch's arguments by name, with those of a configuration."""

    def __init__(self, arguments: Mapping[str, Any], names: Names) -> None:
        self._arguments = dict(arguments)
        self._names = names

    def candidate(self) -> Candidate:
        return Candidate(
            tile_m=self._integer("tile_m"),
            tile_n=self._integer("tile_n"),
            tile_k=self._integer("tile_k"),
            warps=self._arguments.get("num_warps", 4),
            stages=max(1, self._arguments.get("num_stages", 3)),
            group_m=max(1, self._integer("group_m")),
            split_k=self._integer("split_k"),
            stream_k=0,
            register_limit=self._arguments.get("maxnreg") or 255,
        )

    def gemm(self) -> dict[str, Any]:
        """As `rank` takes it. An empty problem counts as a tiny one."""
        m, n, k, batch = (max(1, self._integer(role)) for role in ("m", "n", "k", "batch"))
        a, b = self._matrix("a", 0), self._matrix("b", 1)
        a_layout = self._layout("a", a, m, k)
        b_layout = self._layout("b", b, k, n)
        aligned = _is_vectorised(a, k if a_layout == "row" else m)
        aligned &= _is_vectorised(b, n if b_layout == "row" else k)
        return {
            **{"m": m, "n": n, "k": k, "batch": batch, "aligned": aligned},
            **{"a_layout": a_layout, "b_layout": b_layout},
            "dtype": _DTYPES_BY_SIZE.get(_tensor_of(a).element_size(), "tf32"),
        }

    def _named(self, role: str) -> Any:
        name = self._names[role]
        if callable(name):
            return name(self._arguments)
        if name not in self._arguments:
            raise InputError(f"names[{role!r}] is {name!r}, but {self._listing()}")
        return self._arguments[name]

    def _usual(self, pattern: str) -> int | None:
        for name, value in self._arguments.items():
            if re.fullmatch(pattern, name.replace("_", "").upper()) and not _is_matrix(value):
                try:
                    return operator.index(value)
                except TypeError:
                    continue
        return None

    def _integer(self, role: str) -> int:
        if role in self._names:
            return operator.index(self._named(role))
        value = self._usual(_USUAL_NAMES[role])
        if value is None and role not in _DEFAULTS:
            raise InputError(
                f"can't tell which argument is {role}: {self._listing()}; "
                f"say which with names={{{role!r}: ...}}"
            )
        return _DEFAULTS[role] if value is None else value

    def _matrix(self, role: str, place: int) -> Any:
        if role in self._names:
            matrix = self._named(role)
            if not _is_matrix(matrix):
                raise InputError(
                    f"names[{role!r}] gives a {type(matrix).__name__}; expected a tensor"
                )
            return matrix
        matrices = [value for value in self._arguments.values() if _is_matrix(value)]
        if len(matrices) < 2:
            raise InputError(f"expected two tensors, A and B, but {self._listing()}")
        return matrices[place]

    def _layout(self, role: str, matrix: Any, rows: int, columns: int) -> str:
        if f"{role}_layout" in self._names:
            return str(self._named(f"{role}_layout"))
        # A square tensor may be the matrix or its transpose. A stride argument tells which.
        k_stride = self._usual(f"STRIDE{role}K|{role}STRIDEK".upper())
        if k_stride is not None:
            return "row" if (k_stride == 1) == (role == "a") else "col"
        tensor = _tensor_of(matrix)
        if tensor.dim() < 2:
            return "row"
        is_transpose = rows != columns and tuple(tensor.shape[-2:]) == (columns, rows)
        return "row" if (tensor.stride(-1) == 1) != is_transpose else "col"

    def _listing(self) -> str:
        return f"the kernel's arguments are {', '.join(self._arguments)}"


def _tensor_of(matrix: Any) -> Any:
    """Tensor descriptors, and tensors that Triton reinterprets, wrap theirs."""
    return getattr(matrix, "base", matrix)


def _is_matrix(value: Any) -> bool:
    return hasattr(_tensor_of(value), "data_ptr")


def _is_vectorised(matrix: Any, run: int) -> bool:
    """Triton makes wide loads only where it sees multiples of 16, of elements and not of bytes."""
    if hasattr(matrix, "block_shape"):
        return True
    tensor = _tensor_of(matrix)
    strides = [stride for stride in tensor.stride() if stride != 1]
    return all(value % 16 == 0 for value in (run, tensor.data_ptr(), *strides))
