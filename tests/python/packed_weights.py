"""Where a packed weight's codes and scales lie, after kernels/gemm/packing.cuh.

It shares nothing with the library's own packing, so that their mistakes can't cancel out.
"""

import math
from dataclasses import dataclass

import torch

STRIP = 8
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
# For each type of A and each slot: the bits of a field that keep an E2M1 code.
E2M1_BITS = {
    torch.bfloat16: ((6, 7, 8, 15), (3, 4, 5, 12), (0, 1, 2, 9), (10, 11, 13, 14)),
    torch.float16: ((9, 10, 11, 15), (6, 7, 8, 12), (3, 4, 5, 14), (0, 1, 2, 13)),
    torch.float8_e4m3fn: ((2, 3, 4, 7), (0, 1, 5, 6)),
}


@dataclass
class PackedLayout:
    """Of a weight that is `k` deep, with the columns of all its matrices in whole strips."""

    packing: str
    group_size: int
    zero_points: bool
    input: torch.dtype
    columns: int
    k: int

    def __post_init__(self):
        self.bits = 8 if self.packing in ("int8", "fp8") else 4
        self.is_fp4 = self.packing.endswith("fp4")
        self.field_bits = 8 * self.input.itemsize
        self.slab_k = 128 // self.input.itemsize
        self.slabs = -(-self.k // self.slab_k)
        self.group_k = self.group_size or max(self.k, self.slab_k)
        self.line_entries = max(self.slab_k // self.group_k, 1)
        self.lines = -(-self.k // (self.group_k * self.line_entries))
        self.entry_bytes = 1 if self.is_fp4 else 4 if self.zero_points else 2
        self.code_bytes = self.columns * self.slabs * self.slab_k * self.bits // 8
        self.scale_bytes = self.columns * self.lines * self.line_entries * self.entry_bytes

    def codes(self, memory):
        """(columns, k), from `code_bytes` bytes."""
        fields, slots = 32 // self.field_bits, self.field_bits // self.bits
        # The axes are the strip, slab, column, lane of that column, word, field and slot.
        shape = (self.columns // STRIP, self.slabs, STRIP, 4, 8 // slots, fields, 1)
        held = memory.view(torch.int16 if self.field_bits == 16 else torch.uint8).view(shape)
        kept = torch.arange(self.field_bits).view(slots, self.bits)
        kept = torch.tensor(E2M1_BITS[self.input]) if self.is_fp4 else kept
        places = kept.T.to(memory.device, held.dtype)
        codes = sum((held >> place & 1) << bit for bit, place in enumerate(places))
        return codes.permute(0, 2, 1, 4, 6, 3, 5).flatten(2).flatten(0, 1)[:, : self.k].long()

    def entries(self, memory):
        """(columns, groups, bytes), from `scale_bytes` bytes."""
        shape = (self.columns // STRIP, self.lines, STRIP, self.line_entries, self.entry_bytes)
        return memory.view(shape).transpose(1, 2).flatten(2, 3).flatten(0, 1).contiguous()

    def weights(self, code_memory, scale_memory):
        """(columns, k) in float64, as the tensor cores get them: without the columns' scales."""
        codes = self.codes(code_memory)
        groups = torch.arange(self.k, device=codes.device) // self.group_k
        entries = self.entries(scale_memory)[:, groups]
        if self.packing == "mxfp4":
            scales = e8m0_values(entries[..., 0])
        else:
            scales = entries.view(self.scale_type())[..., 0].double()
        if self.is_fp4:
            values = scales.new_tensor([*E2M1, *(-value for value in E2M1)])[codes]
        elif self.packing == "fp8":
            values = codes.byte().view(torch.float8_e4m3fn).double()
        elif self.zero_points:
            values = codes - entries.view(torch.int16)[..., 1]
        else:
            values = codes - (1 << self.bits - 1)
        # With FP8 inputs the kernels keep the codes exact, and scale each group's sum.
        exact = values * scales
        return exact if self.input.itemsize == 1 else exact.to(self.input).double()

    def scale_type(self):
        if self.packing == "nvfp4":
            return torch.float8_e4m3fn
        return torch.float16 if self.input == torch.float16 else torch.bfloat16


def e8m0_values(codes):
    return (codes.double() - 127).exp2().where(codes != 255, math.nan)
