"""Where a packed weight's codes and scales lie, after kernels/gemm/packing.cuh.

It shares nothing with the library's own packing, so that their mistakes can't cancel out.
"""

import math
from dataclasses import dataclass

import torch
from torch.nn import functional

STRIP = 8
# The order of the codes' axes in which columns come first, and then k.
ALONG_K = (0, 2, 1, 4, 6, 3, 5)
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

    def _code_axes(self):
        """The strip, slab, column, lane of that column, word, field and slot."""
        fields, slots = 32 // self.field_bits, self.field_bits // self.bits
        return self.columns // STRIP, self.slabs, STRIP, 4, 8 // slots, fields, slots

    def _places(self, device):
        """For each bit of a code, where each slot keeps it."""
        kept = torch.arange(self.field_bits, device=device).view(-1, self.bits)
        kept = torch.tensor(E2M1_BITS[self.input], device=device) if self.is_fp4 else kept
        return kept.T.to(torch.int16 if self.field_bits == 16 else torch.uint8)

    def codes(self, memory):
        """(columns, k), from `code_bytes` bytes."""
        places = self._places(memory.device)
        held = memory.view(places.dtype).view(*self._code_axes()[:-1], 1)
        codes = sum((held >> place & 1) << bit for bit, place in enumerate(places))
        return codes.permute(ALONG_K).flatten(2).flatten(0, 1)[:, : self.k].long()

    def memory_of_codes(self, codes):
        places, axes = self._places(codes.device), self._code_axes()
        codes = functional.pad(codes, (0, -self.k % self.slab_k)).to(places.dtype)
        codes = codes.view([axes[axis] for axis in ALONG_K]).movedim(tuple(range(7)), ALONG_K)
        held = sum((codes >> bit & 1) << place for bit, place in enumerate(places))
        return held.sum(-1).to(places.dtype).flatten().view(torch.uint8)

    def entries(self, memory):
        """(columns, groups, bytes), from `scale_bytes` bytes."""
        shape = (self.columns // STRIP, self.lines, STRIP, self.line_entries, self.entry_bytes)
        return memory.view(shape).transpose(1, 2).flatten(2, 3).flatten(0, 1).contiguous()

    def memory_of_entries(self, entries):
        entries = functional.pad(entries, (0, 0, 0, -entries.shape[1] % self.line_entries))
        shape = (self.columns // STRIP, STRIP, self.lines, self.line_entries, self.entry_bytes)
        return entries.view(shape).transpose(1, 2).flatten()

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


def random_weight(layout, generator):
    """The memory of any codes, and of scales that keep their sums with small integers exact."""

    def below(end, *shape):
        return torch.randint(end, shape, generator=generator, device=generator.device)

    columns, groups = layout.columns, -(-layout.k // layout.group_k)
    codes = below(1 << layout.bits, columns, layout.k)
    if layout.packing == "fp8":  # A column keeps to three exponents, and has no NaN.
        exponents = below(14, columns, 1) + codes // 8 % 3
        codes = codes & 128 | (exponents << 3 | codes & 7).clamp(max=126)
    if layout.packing == "mxfp4":
        entries = (below(3, columns, groups, 1) + 126).byte()
    else:
        entries = (below(4, columns, groups, 1) / 2 + 0.5).to(layout.scale_type()).view(torch.uint8)
    if layout.zero_points:
        zeros = below(1 << layout.bits, columns, groups, 1).short().view(torch.uint8)
        entries = torch.cat([entries, zeros], -1)
    return layout.memory_of_codes(codes), layout.memory_of_entries(entries)


def e8m0_values(codes):
    return (codes.double() - 127).exp2().where(codes != 255, math.nan)
