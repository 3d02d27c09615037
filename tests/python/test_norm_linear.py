"""A linear layer after an RMSNorm, whether or not its kernel takes the norm in."""

import sys

import pytest

torch = pytest.importorskip("torch")

from quantized_cases import BF16, F16, Kind

import tilewise
from tilewise import InputError, norm_linear
from tilewise._torch.call import ACTIVATIONS


def layer_of(n, k, kind=None, dtype=BF16):
    weight = torch.randn(n, k) / k**0.5
    return torch.randn(k, dtype=dtype), kind.quantize(weight) if kind else weight.to(dtype)


def assert_right(x, gain, weight, bias=None, eps=1e-6, weight_offset=0.0, activation=None):
    options = {"eps": eps, "weight_offset": weight_offset, "activation": activation}
    result = norm_linear(x, gain, weight, bias, **options)
    values = weight if isinstance(weight, torch.Tensor) else weight.dequantize()
    normed = torch.rms_norm(x.double(), x.shape[-1:], gain.double() + weight_offset, eps)
    expected = normed @ values.double().T + (0 if bias is None else bias)
    expected = ACTIVATIONS[activation](expected) if activation else expected
    assert result.dtype == x.dtype and result.shape == expected.shape
    # The input is rounded once and the result once, and a gate has two factors.
    errors = (result - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert errors.max() < torch.finfo(x.dtype).eps


@pytest.mark.parametrize("kind", [None, Kind("int4", 128), Kind("mxfp4", 32)], ids=str)
def test_any_rows_at_any_scale(kind, device):
    gain, weight = layer_of(1024, 1152, kind)
    for rows in ((), (1, 1), (2, 7), (32,), (70,)):
        scales = torch.randint(-14, 14, (*rows, 1)).exp2()
        assert_right((scales * torch.randn(*rows, 1152)).to(BF16), gain, weight)


@pytest.mark.parametrize("weight_offset", [0.0, 1.0, 0.5])
@pytest.mark.parametrize("activation", [None, "swiglu"])
def test_every_option(weight_offset, activation, device):
    x, bias = torch.randn(3, 1000, dtype=BF16), torch.randn(2048, dtype=BF16)
    assert_right(x, *layer_of(2048, 1000), bias, 0.25, weight_offset, activation)


def test_nothing_around_the_rows_or_the_gain_counts(device):
    gain, weight = layer_of(2048, 1000)
    for start in (8, 3):
        around = torch.full((5, 1024), torch.nan, dtype=BF16)
        inside = around[:4, start : start + 1000].normal_()
        assert_right(inside[:3], inside[3], weight)
    assert_right(torch.randn(2, 1000, dtype=BF16), gain.repeat_interleave(2)[::2], weight)


def test_large_f16_values_dont_overflow(device):
    gain, weight = layer_of(2048, 1024, dtype=F16)
    assert_right(torch.full((1, 1024), 6e4, dtype=F16), 4 * gain, weight)


def test_a_wrong_gain_is_named(device):
    gain, weight = layer_of(64, 64)
    with pytest.raises(InputError, match=r"weight.*\[64\]"):
        norm_linear(torch.randn(1, 64, dtype=BF16), gain[:32], weight)


def test_gradients_are_those_of_the_two_steps(device):
    leaves = [t.requires_grad_() for t in (torch.randn(2, 64, dtype=BF16), *layer_of(32, 64))]
    apart = tilewise.linear(tilewise.rms_norm(*leaves[:2]), leaves[2])
    ours, theirs = (torch.autograd.grad(y.sum(), leaves) for y in (norm_linear(*leaves), apart))
    assert all(map(torch.equal, ours, theirs))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [None, Kind("int4", 128)], ids=str)
def test_a_decoding_step_has_no_kernel_for_its_norm(kind, monkeypatch):
    with torch.device("cuda"):
        x, layer = torch.randn(1, 1, 3072, dtype=BF16), layer_of(5120, 3072, kind)
    monkeypatch.delattr(sys.modules[norm_linear.__module__], "rms_norm")
    assert_right(x, *layer)
