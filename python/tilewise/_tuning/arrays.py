"""NumPy's arrays and PyTorch's tensors, to and from the files that workers read and write."""

from __future__ import annotations

import ctypes
import math
import sys
import weakref
from pathlib import Path
from typing import Any

_T1_FLOATS = {"float16": "half", "bfloat16": "bfloat16", "float32": "float", "float64": "double"}
_T1_INTEGERS = {"bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def is_array(value: object) -> bool:
    return getattr(value, "ndim", 0) > 0 or hasattr(value, "data_ptr")


def loaded_like(array: Any, path: Path) -> Any:
    """The file's elements, in the type, shape and library of `array`."""
    content = bytearray(path.read_bytes())
    if hasattr(array, "data_ptr"):
        flat = sys.modules["torch"].frombuffer(content, dtype=array.dtype)
        return flat.reshape(array.shape).to(array.device)
    flat = sys.modules["numpy"].frombuffer(content, array.dtype)
    return flat.reshape(array.shape)


class Spoilt:
    """Fills an array with wrong values. It lets the array be freed, and restores it if it isn't."""

    def __init__(self, array: Any) -> None:
        is_tensor = hasattr(array, "data_ptr")
        base = getattr(array, "_base" if is_tensor else "base", None)
        owner: Any = base if hasattr(base, "dtype") else array
        self._owner = weakref.ref(owner)
        # A copy on the GPU would leave right answers in the memory that is handed out next.
        self._content = owner.detach().to("cpu", copy=True) if is_tensor else _on_host(owner)
        wrong = math.nan if "float" in _type_name(array) else 85
        (array.detach() if is_tensor else array)[...] = wrong

    def restore(self) -> None:
        owner: Any = self._owner()
        if hasattr(owner, "data_ptr"):
            owner.detach().copy_(self._content)
        elif hasattr(owner, "set"):
            owner.set(self._content)
        elif owner is not None:
            owner[...] = self._content


def _on_host(array: Any) -> Any:
    return array.get() if hasattr(array, "get") else array.copy()


def _type_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def description(array: Any) -> str:
    return f"{_type_name(array)} of shape {tuple(array.shape)}"


def element_type(array: Any) -> dict[str, Any]:
    name = _type_name(array)
    if name in _T1_INTEGERS or name in _T1_FLOATS:
        return {"Type": _T1_FLOATS.get(name, name)}
    if name in ("complex64", "complex128"):
        return {"Type": "float2" if name == "complex64" else "double2"}
    if name == "object" or name.startswith(">"):
        raise TypeError(f"an argument's type is {name}, which a kernel can't read; convert it")
    return {"Type": "custom", "TypeSize": array.dtype.itemsize}


def saved(array: Any, path: Path) -> dict[str, Any]:
    """Writes the elements in row-major order."""
    if hasattr(array, "data_ptr"):
        host = array.detach().cpu().resolve_conj().resolve_neg().contiguous()
        path.write_bytes((ctypes.c_char * host.nbytes).from_address(host.data_ptr()))
    else:
        path.write_bytes(array.tobytes())
    return {"FillType": "BinaryRaw", "DataSource": path.name}
