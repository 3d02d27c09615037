"""A kernel's source, arguments and launch, as a user describes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Extent = int | str | Sequence[int | str]


@dataclass(frozen=True, eq=False)
class Kernel:
    """A GPU kernel or a host function for `tune`, in whose source each parameter is a macro.

    A list of kernels is a pipeline: they are launched in turn and timed as one. An array that
    several of them take is one buffer.

    Attributes:
        source: The code.
        name: The kernel's, which may be a template's, such as "blur<TILE>".
        arguments: NumPy arrays or PyTorch tensors, which are copied and never changed, and
            scalars. A Python int is passed as int32 and a float as float32. A string is an
            expression of the parameters, passed as int32.
        block: The threads of a block: up to three numbers, or expressions of the parameters. By
            default, the parameters block_size_x, block_size_y and block_size_z.
        grid: The blocks, likewise, in OpenCL too.
        problem_size: In place of `grid`, the extents that the blocks must cover.
        grid_div_x, grid_div_y, grid_div_z: What a block covers of each is the product of these;
            by default, its threads.
        expected: What the outputs must be after one launch: a dict by their places in `arguments`,
            or a list with None for each input.
        reference: What gives those instead: another Kernel, or a trusted configuration.
        outputs: The places of the arrays to compare with the reference's; by default, all.
        atol, rtol: How near they must be; by default, according to their types.
        verify: Judges the outputs instead. It is given `expected` as it is, the list of the
            arguments after one launch, and any parameter or tolerance that it names.
        symbols: Arrays for CUDA's `__constant__` and `__device__` variables, by their names.
        constants: Further macros, which expressions may read too.
        shared_bytes: Dynamic shared memory.
        compiler: For C, C++ and Fortran; by default $CC, $CXX or $FC.
        compiler_options: `-I` paths are relative to the working directory.
        gpu: Which device of the CUDA driver's, or of the OpenCL platform's, runs it.
    """

    source: str
    name: str
    arguments: Sequence[Any]
    _: KW_ONLY
    block: Extent | None = None
    grid: Extent | None = None
    problem_size: Extent | None = None
    grid_div_x: Extent | None = None
    grid_div_y: Extent | None = None
    grid_div_z: Extent | None = None
    expected: Any = field(default_factory=dict)
    reference: Kernel | Mapping[str, Any] | None = None
    outputs: Sequence[int] | None = None
    atol: float | None = None
    rtol: float | None = None
    verify: Callable[..., object] | None = None
    symbols: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    language: Literal["CUDA", "OpenCL", "C", "C++", "Fortran"] = "CUDA"
    shared_bytes: int | str = 0
    compiler: str = ""
    compiler_options: Sequence[str] = ()
    gpu: int = 0
    platform: int = 0
