"""What is fixed when the generic GEMM is compiled. None of this needs a GPU or PyTorch."""

from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

from tilewise.triton._kernel import gemm

# The library deems a candidate illegal if it needs more.
MOST_SHARED_TILES = 1 << 14
MOST_PART_BYTES = 256 << 20

_POINTERS = {"bf16": "*bf16", "f16": "*fp16", "e4m3": "*fp8e4nv", "e5m2": "*fp8e5"}
_POINTERS |= {"tf32": "*fp32", "f32": "*fp32"}


class Binary(NamedTuple):
    """One compilation of the kernel. The widths are the elements that one access may move."""

    dtype: str
    out_dtype: str
    a_is_row: bool
    b_is_row: bool
    load_width: int
    store_width: int
    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int
    shares_k: bool

    def constants(self) -> dict[str, int]:
        """The kernel's last arguments, in order."""
        return {
            "A_IS_ROW": self.a_is_row,
            "B_IS_ROW": self.b_is_row,
            "LOAD_WIDTH": self.load_width,
            "STORE_WIDTH": self.store_width,
            "BLOCK_M": self.tile_m,
            "BLOCK_N": self.tile_n,
            "BLOCK_K": self.tile_k,
            "THREADS": 32 * self.warps,
            "SHARES_K": self.shares_k,
        }

    def options(self) -> dict[str, int]:
        return {"num_warps": self.warps, "num_stages": self.stages}

    def compile(self, compute_capability: int) -> CompiledKernel:
        """Through Triton's cache, for pointers that are multiples of 16."""
        operand, result = _POINTERS[self.dtype], _POINTERS[self.out_dtype]
        pointers = {"a": operand, "b": operand, "d": result, "parts": "*fp32", "arrivals": "*i32"}
        signature: dict[str, Any] = {
            one.name: "constexpr" if one.is_constexpr else one.annotation_type or "i32"
            for one in gemm.params
        }
        aligned = {(place,): [["tt.divisibility", 16]] for place in range(len(pointers))}
        source = ASTSource(gemm, signature | pointers, self.constants(), aligned)
        return triton.compile(source, GPUTarget("cuda", compute_capability, 32), self.options())


class Launch(NamedTuple):
    """A binary, and how it deals out one problem's tiles. The kernel explains the terms."""

    binary: Binary
    programs: int
    group_m: int
    shared_tiles: int
    streams: int
    stream_steps: int
    tile_steps: int

    def schedule(self) -> tuple[int, ...]:
        """The kernel's arguments between the strides and the constants."""
        return self[2:]

    def part_elements(self) -> int:
        return (self.streams + self.shared_tiles) * self.binary.tile_m * self.binary.tile_n
