"""Quantised weights of every kind, and what their codes mean by plain PyTorch."""

from typing import NamedTuple

import pytest
import torch

import tilewise

BF16, F16, E4M3 = torch.bfloat16, torch.float16, torch.float8_e4m3fn
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6)


class Kind(NamedTuple):
    format: str
    group_size: int
    zero_points: bool = False
    activations: str | None = None
    dtype: torch.dtype = BF16

    def __str__(self):
        return "-".join(str(each).removeprefix("torch.") for each in self if each)

    @property
    def bits(self):
        return 8 if self.format.endswith("8") else 4

    def quantize(self, weight):
        options = {"zero_points": self.zero_points, "activations": self.activations}
        return tilewise.quantize(weight, self.format, self.group_size, dtype=self.dtype, **options)

    def from_codes(self, *plain):
        options = {"dtype": self.dtype, "activations": self.activations}
        return tilewise.QuantizedWeight.from_codes(self.format, *plain, **options)


_WEIGHTS = [
    ("int4", 128),
    ("int4", 32, True),
    ("int4", 0),
    ("int8", 64, True),
    ("int8", 0),
    ("mxfp4", 32),
    ("nvfp4", 16),
    ("fp8", 0),
    ("fp8", 128),
]
KINDS = [Kind(*each, dtype=dtype) for each in _WEIGHTS for dtype in (BF16, F16)] + [
    Kind("int4", 128, activations="fp8"),
    Kind("int4", 64, True, "fp8", F16),
    Kind("mxfp4", 32, activations="fp8"),
    Kind("nvfp4", 16, activations="fp8"),
    Kind("fp8", 0, activations="fp8"),
    Kind("fp8", 32, activations="fp8", dtype=F16),
    Kind("fp8", 128, activations="fp8"),
]


def each_of(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=str)


def every_code(kind, *shape):
    """Codes, scales, zeros and column scales. Each code comes at each place of a slab."""
    *experts, n, k = shape
    codes = (torch.arange(n)[:, None] + torch.randint(256, (*experts, 1, k))) % (1 << kind.bits)
    if kind.format == "fp8":
        codes = codes.where(codes % 128 != 127, 0)
    groups = (*experts, n, k // (kind.group_size or k))
    scale_type = BF16 if kind.activations else kind.dtype
    scales = ((torch.rand(groups) + 0.5) / (1 << kind.bits)).to(scale_type)
    zeros = torch.randint(1 << kind.bits, groups).byte() if kind.zero_points else None
    columns = None
    if kind.format == "mxfp4":
        scales = torch.randint(120, 128, groups).byte()
    elif kind.format == "nvfp4":
        scales, columns = torch.randint(127, groups).byte(), (torch.rand(*experts, n) + 0.5) / 448
    elif kind.format == "fp8":
        # Their ratios are exact in any type.
        scales = torch.randint(-12, -8, groups).exp2() * (torch.rand(*experts, n, 1) + 0.5)
    return codes.byte(), scales, zeros, columns


def meaning_of(kind, codes, scales, zeros, columns):
    """In float32, rounded as the kernels round."""

    def spread(each):
        return each.float().repeat_interleave(codes.shape[-1] // each.shape[-1], -1)

    if kind.format == "fp8":
        return codes.view(E4M3).float() * spread(scales)
    if kind.format.startswith("int"):
        values = codes.float() - (1 << kind.bits - 1 if zeros is None else spread(zeros))
    else:
        values = torch.tensor(E2M1)[codes.long()]
        scales = scales.view(E4M3) if kind.format == "nvfp4" else (scales.double() - 127).exp2()
    products = values * spread(scales)
    products = products if kind.activations else products.to(kind.dtype).float()
    return products if columns is None else products * columns[..., None]


def same_bits(ones, others):
    return all(
        one is other
        or (
            (one.shape, one.dtype) == (other.shape, other.dtype)
            and torch.equal(
                *(t.cpu().flatten().contiguous().view(torch.uint8) for t in (one, other))
            )
        )
        for one, other in zip(ones, others, strict=True)
    )
