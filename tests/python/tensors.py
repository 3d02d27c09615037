"""Operands and comparisons for the PyTorch tests."""

import torch
from torch import nn

E4M3 = torch.float8_e4m3fn


def randn(*shape, dtype=torch.bfloat16, requires_grad=False):
    return torch.randn(shape).to(dtype).requires_grad_(requires_grad)


def scales(*shape):
    return torch.rand(shape) + 0.5


def dequantised(values, block_scales, block_rows, depth=128):
    """Of (..., m or n, k), with a scale for each `block_rows` × `depth`."""
    each = block_scales.float().repeat_interleave(block_rows, -2).repeat_interleave(depth, -1)
    return values.double() * each[..., : values.shape[-2], : values.shape[-1]]


def random_view(rng, shape, dtype=torch.bfloat16):
    """Random values, whose dimensions lie in any order, and may be cut, repeated or negated."""
    order = list(range(len(shape)))
    if rng.random() < 0.5:
        rng.shuffle(order)
    cuts = [rng.choice(["whole"] * 5 + ["padded", "offset", "stepped", "repeated"]) for _ in shape]
    spans = [
        {
            "whole": (size, slice(None)),
            "padded": (size + 8, slice(size)),
            "offset": (size + 1, slice(1, None)),
            "stepped": (2 * size, slice(None, None, 2)),
            "repeated": (1, slice(None)),
        }[cut]
        for size, cut in zip(shape, cuts, strict=True)
    ]
    stored = randn(*[spans[axis][0] for axis in order], dtype=dtype)
    stored = stored.permute([order.index(axis) for axis in range(len(shape))])
    view = stored[tuple(part for _, part in spans)].expand(shape)
    # As the imaginary part of a conjugate is.
    return view._neg_view() if dtype.itemsize > 1 and rng.random() < 0.1 else view


def assert_close(actual, exact, dtype=torch.bfloat16, tolerance=0.01):
    """Each element is within a share of the largest."""
    assert (actual.shape, actual.dtype) == (exact.shape, dtype)
    if exact.numel():
        bound = tolerance * exact.abs().max().item()
        torch.testing.assert_close(actual.double(), exact.double(), rtol=0, atol=bound)


def small_model(dtype=torch.bfloat16):
    return nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 16, bias=False)).to(dtype)


def seeds(device, count):
    """A GPU compiles kernels for many cases, so it gets fewer."""
    return range(count if device == "cpu" else count // 20)
