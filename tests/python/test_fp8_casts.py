"""Quantising activations to FP8, alone and inside the norms."""

import math
import random

import pytest

torch = pytest.importorskip("torch")

from quantized_cases import BF16, E4M3, F16, same_bits

import tilewise
from tilewise import InputError
from tilewise.deep_gemm.utils import per_token_cast_to_fp8


def drawn_options(rng):
    scaling = rng.choice(["block", "block", "row", "tensor", "given"])
    if scaling == "given":
        return "tensor", {"scale": torch.tensor(rng.choice([0.003, 0.5]))}
    return scaling, {"block_size": rng.choice([128, 32]), "power_of_two": rng.random() < 0.3}


def drawn_rows(rng, widest, most_elements):
    width = 8 * round((widest / 8) ** rng.random())
    rows = max(1, round((most_elements / width) ** rng.random()))
    shape = rng.choice([(), (rows,), (rows,), (2, rows)])
    whole = torch.full((*shape, width + rng.choice([0, 0, 8, 3])), 6e4)
    x = whole.to(rng.choice([BF16, F16]))[..., :width]
    return x.copy_(torch.randn(x.shape) * torch.randn(x.shape).exp())


def on_cpu(options):
    return {
        name: value.cpu() if torch.is_tensor(value) else value for name, value in options.items()
    }


def test_codes_times_scales_are_near_and_fill_the_range(device):
    rng = random.Random(0)
    for _ in range(40):
        x, (scaling, options) = drawn_rows(rng, 600, 20_000), drawn_options(rng)
        if "scale" in options:
            continue
        codes, scales = tilewise.quantize_fp8(x, scaling, **options)
        assert (codes.dtype, codes.shape, scales.dtype) == (E4M3, x.shape, torch.float32)
        size = options["block_size"] if scaling == "block" else x.shape[-1]
        parts = zip(x.float().split(size, -1), codes.float().split(size, -1), strict=True)
        for (values, units), scale in zip(parts, scales.split(1, -1), strict=True):
            assert ((units * scale - values).abs() <= values.abs() / 15.9 + scale / 1000).all()
            largest = units.abs().max() if scaling == "tensor" else units.abs().amax(-1)
            assert (largest >= (224 if options["power_of_two"] else 448)).all()
        assert not options["power_of_two"] or (scales.frexp().mantissa == 0.5).all()


def test_blocks_are_deep_gemms_and_lie_column_after_column(device):
    x = torch.randn(2, 5, 384, dtype=BF16)
    ours = tilewise.quantize_fp8(x, power_of_two=True)
    assert same_bits(ours, per_token_cast_to_fp8(x, use_ue8m0=True))
    assert ours[1].stride() == (5, 1, 10)


def test_zeros_nans_and_a_given_scale(device):
    x = torch.zeros(3, 128, dtype=BF16)
    x[1, :2], x[2, :2] = torch.tensor([math.nan, 2]), torch.tensor([-math.inf, 3e3])
    for scaling in ("block", "row"):
        codes, scales = tilewise.quantize_fp8(x, scaling)
        assert scales[0] > 0 and not codes[0].float().any()
        assert codes[1, 0].float().isnan() and codes[1, 1].float() == 448
        assert scales[2].isinf() and codes[2, 0].float().isnan()
    codes, scales = tilewise.quantize_fp8(x, "tensor", scale=torch.tensor(0.5))
    assert scales.tolist() == [[0.5]]
    assert codes[1, 1].float() == 4 and codes[2, :2].float().tolist() == [-448, 448]
    for scaling, shape in (("block", (0, 1)), ("row", (0, 1)), ("tensor", (1, 1))):
        assert tilewise.quantize_fp8(x[:0], scaling)[1].shape == shape


@pytest.mark.gpu
def test_the_kernels_give_the_cpus_bits(monkeypatch):
    rng = random.Random(1)
    torch.manual_seed(1)
    for _ in range(300):
        with torch.device("cuda"):
            x, (scaling, options) = drawn_rows(rng, 100_000, 2_000_000), drawn_options(rng)
        expected = tilewise.quantize_fp8(x.cpu(), scaling, **on_cpu(options))
        with monkeypatch.context() as patch:
            patch.setattr("tilewise._torch.quantized.activations.reference", None)
            found = tilewise.quantize_fp8(x, scaling, **options)
        assert same_bits(found, expected), (x.shape, x.stride(), scaling, options)


def test_a_norm_gives_the_bits_of_a_separate_cast(device):
    rng = random.Random(2)
    for _ in range(400 if device == "cuda" else 20):
        x = drawn_rows(rng, 20_000, 2_000_000 if device == "cuda" else 10_000)
        scaling, options = drawn_options(rng)
        norm = rng.choice([tilewise.rms_norm, tilewise.layer_norm])
        weight, residual = torch.randn(x.shape[-1], dtype=x.dtype), rng.choice([None, x.flip(-1)])
        y, found = (
            norm(x, weight, residual=residual, **how)
            for how in ({}, {"quantize": scaling, **options})
        )
        if residual is not None:
            (y, total), (found, found_total) = y, found
            assert torch.equal(found_total, total)
        expected = tilewise.quantize_fp8(y, scaling, **options)
        assert same_bits(found, expected), (x.shape, x.stride(), scaling, options)
        assert found[1].stride() == expected[1].stride()


@pytest.mark.gpu
def test_a_norm_casts_in_its_own_kernel(monkeypatch):
    monkeypatch.setattr("tilewise._torch.quantized.activations.run_cast", None)
    x = torch.randn(3, 4096, dtype=BF16, device="cuda")
    for scaling in ("block", "row"):
        assert tilewise.rms_norm(x, quantize=scaling)[0].dtype == E4M3


def test_they_compile_whole(device):
    def casts(x, scale):
        pair, total = tilewise.rms_norm(x, residual=x, quantize="block", block_size=32)
        given = tilewise.layer_norm(total, quantize="tensor", scale=scale)
        return *pair, *given, *tilewise.quantize_fp8(total), *tilewise.quantize_fp8(x, "row")

    compiled = torch.compile(casts, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (3, 6):
        inputs = torch.randn(2, rows, 256, dtype=BF16), torch.tensor(0.1)
        assert same_bits(compiled(*inputs), casts(*inputs))


def test_a_bad_cast_says_what_is_wrong():
    x = torch.zeros(2, 8, dtype=BF16)
    for message, arguments, options in (
        ("expected rows of floats", (x.int(),), {}),
        ("the scaling is 'column'", (x, "column"), {}),
        ("block_size is 64", (x,), {"block_size": 64}),
        ("a given scale is a whole tensor's", (x, "row"), {"scale": torch.ones(())}),
        ("a tensor of one float32", (x, "tensor"), {"scale": 1.0}),
    ):
        with pytest.raises(InputError, match=message):
            tilewise.quantize_fp8(*arguments, **options)
    with pytest.raises(TypeError, match="'epsilon'"):
        tilewise.rms_norm(x, epsilon=1e-5)
