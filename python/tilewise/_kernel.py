"""A kernel's source and arguments, written out as the KernelSpecification of a T1 file."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from tilewise._core import InputError

Extent = int | str | Sequence[int | str]

_T1_FLOATS = {"float16": "half", "bfloat16": "bfloat16", "float32": "float", "float64": "double"}
_T1_INTEGERS = {"bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


@dataclass(frozen=True, eq=False)
class Kernel:
    """A CUDA or OpenCL kernel for `tune`, in whose source each parameter is a macro.

    Attributes:
        source: The device code.
        name: The kernel's, which may be a template's, such as "blur<TILE>".
        arguments: NumPy arrays or PyTorch tensors, which are copied and never changed, and
            scalars. A Python int is passed as int32 and a float as float32.
        block: The threads of a block: up to three numbers, or expressions of the parameters.
        grid: The blocks, likewise, in OpenCL too.
        expected: What the outputs must be after one launch, by their places in `arguments`.
        atol, rtol: How near they must be; by default, according to their types.
        shared_bytes: Dynamic shared memory.
        compiler_options: `-I` paths are relative to the working directory.
        gpu: Which device of the CUDA driver's, or of the OpenCL platform's, runs it.
    """

    source: str
    name: str
    arguments: Sequence[Any]
    _: KW_ONLY
    block: Extent
    grid: Extent
    expected: Mapping[int, Any] = field(default_factory=dict)
    atol: float | None = None
    rtol: float | None = None
    language: Literal["CUDA", "OpenCL"] = "CUDA"
    shared_bytes: int | str = 0
    compiler_options: Sequence[str] = ()
    gpu: int = 0
    platform: int = 0


def t1_kernel(kernel: Kernel, folder: Path) -> dict[str, Any]:
    """The KernelSpecification section. The files that it names are written into `folder`."""
    source = "kernel.cl" if kernel.language == "OpenCL" else "kernel.cu"
    (folder / source).write_text(kernel.source, encoding="utf-8")
    arguments = [
        _argument(value, f"argument{place}", place in kernel.expected, folder)
        for place, value in enumerate(kernel.arguments)
    ]
    return {
        "Language": kernel.language,
        "KernelFile": source,
        "KernelName": kernel.name,
        "CompilerOptions": _with_absolute_includes(kernel.compiler_options),
        "Device": {"PlatformId": kernel.platform, "DeviceId": kernel.gpu},
        "LocalSize": _axes("block", kernel.block),
        "GlobalSize": _axes("grid", kernel.grid),
        "GlobalSizeType": "CUDA",
        "SharedMemory": str(kernel.shared_bytes),
        "Arguments": arguments,
        "ReferenceArguments": [_check(kernel, place, folder) for place in kernel.expected],
    }


def _axes(name: str, extent: Extent) -> dict[str, str]:
    sizes = extent if isinstance(extent, tuple | list) else [extent]
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"{name} is {extent!r}; expected one to three sizes")
    return {axis: str(size) for axis, size in zip("XYZ", sizes, strict=False)}


def _with_absolute_includes(options: Sequence[str]) -> list[str]:
    words = options.split() if isinstance(options, str) else list(options)
    for place, word in enumerate(words):
        if word.startswith("-I") and word != "-I":
            words[place] = f"-I{Path(word[2:]).absolute()}"
        elif place > 0 and words[place - 1] == "-I":
            words[place] = str(Path(word).absolute())
    return words


def _is_array(value: object) -> bool:
    return getattr(value, "ndim", 0) > 0 or hasattr(value, "data_ptr")


def _argument(value: Any, name: str, is_output: bool, folder: Path) -> dict[str, Any]:
    if hasattr(value, "dtype"):
        return {
            "Name": name,
            **_element_type(value),
            "MemoryType": "Vector" if _is_array(value) else "Scalar",
            "AccessType": "ReadWrite" if is_output else "ReadOnly",
            **_saved(value, folder / f"{name}.bin"),
        }
    if not isinstance(value, int | float):
        raise TypeError(f"{name} is {value!r:.60}; expected an array, a tensor or a number")
    if isinstance(value, int) and not -(2**31) <= value < 2**31:
        raise InputError(f"{name} is {value}, which is no int32; pass numpy.int64({value})")
    kind = "bool" if isinstance(value, bool) else "int32" if isinstance(value, int) else "float"
    return {"Name": name, "Type": kind, "MemoryType": "Scalar", "FillValue": value}


def _check(kernel: Kernel, place: int, folder: Path) -> dict[str, Any]:
    if place not in range(len(kernel.arguments)) or not _is_array(kernel.arguments[place]):
        raise InputError(f"expected has the key {place!r}, which is not an array argument's index")
    given, wanted = kernel.arguments[place], kernel.expected[place]
    if not _is_array(wanted) or _description(wanted) != _description(given):
        found = _description(wanted) if _is_array(wanted) else type(wanted).__name__
        raise InputError(f"expected[{place}] is {found}, but the argument is {_description(given)}")
    tolerances = {"AbsoluteTolerance": kernel.atol, "RelativeTolerance": kernel.rtol}
    return {
        "TargetName": f"argument{place}",
        **_saved(wanted, folder / f"expected{place}.bin"),
        **{key: value for key, value in tolerances.items() if value is not None},
    }


def _type_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def _description(array: Any) -> str:
    return f"{_type_name(array)} of shape {tuple(array.shape)}"


def _element_type(array: Any) -> dict[str, Any]:
    name = _type_name(array)
    if name in _T1_INTEGERS or name in _T1_FLOATS:
        return {"Type": _T1_FLOATS.get(name, name)}
    if name in ("complex64", "complex128"):
        return {"Type": "float2" if name == "complex64" else "double2"}
    if name == "object" or name.startswith(">"):
        raise TypeError(f"an argument's type is {name}, which a kernel can't read; convert it")
    return {"Type": "custom", "TypeSize": array.dtype.itemsize}


def _saved(array: Any, path: Path) -> dict[str, Any]:
    """Writes the elements in row-major order."""
    if hasattr(array, "data_ptr"):
        host = array.detach().cpu().resolve_conj().resolve_neg().contiguous()
        path.write_bytes((ctypes.c_char * host.nbytes).from_address(host.data_ptr()))
    else:
        path.write_bytes(array.tobytes())
    return {"FillType": "BinaryRaw", "DataSource": path.name}
