import itertools
import math

import pytest

torch = pytest.importorskip("torch")

from tensors import E4M3, randn

from tilewise import deep_gemm
from tilewise.deep_gemm.utils.layout import transform_sf_into_required_layout
from tilewise.deep_gemm.utils.math import (
    per_block_cast_to_fp8,
    per_channel_cast_to_fp8,
    per_token_cast_to_fp8,
)

CASTS = [per_token_cast_to_fp8, per_channel_cast_to_fp8, per_block_cast_to_fp8]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("use_ue8m0", [False, True])
@pytest.mark.parametrize(
    ("cast", "height", "width"),
    [
        (per_token_cast_to_fp8, 1, 128),
        (per_channel_cast_to_fp8, 128, 1),
        (per_block_cast_to_fp8, 128, 128),
        (per_block_cast_to_fp8, 32, 32),
    ],
)
def test_casts_round_as_deep_gemm_does(cast, height, width, use_ue8m0):
    """It multiplies by the scale's reciprocal, and takes the next power of two exactly."""
    x = randn(130, 260).float()
    x[0, 0], x[0, width], x[128:, 256:] = 448 * 64, 448 * 64 * (1 + 2**-22), 0
    values, scales = cast(x, use_ue8m0, gran_k=max(height, width))
    assert scales.shape == (math.ceil(130 / height), math.ceil(260 / width))
    for row, column in itertools.product(*map(range, scales.shape)):
        block = slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width)
        scale = x[block].abs().max().clamp(min=1e-4) / 448
        if use_ue8m0:
            scale = torch.tensor(2.0 ** math.ceil(math.log2(scale.item())))
        assert scales[row, column] == scale
        assert torch.equal(values[block].float(), (x[block] * (1 / scale)).to(E4M3).float())
    assert not use_ue8m0 or scales[0, :2].tolist() == [64, 128]


@pytest.mark.gpu
@pytest.mark.parametrize(("use_ue8m0", "gran_k"), [(False, 128), (True, 128), (True, 32)])
def test_a_cast_by_the_kernel_has_the_bits_of_pytorch_s_steps(use_ue8m0, gran_k):
    x = (randn(3, 700, 1040) * 10 ** torch.linspace(-8, 8, 700)[:, None]).bfloat16().cuda()
    x[0, 0] = 0
    ours, steps = (per_token_cast_to_fp8(each, use_ue8m0, gran_k) for each in (x, x.float()))
    assert torch.equal(ours[0].view(torch.uint8), steps[0].view(torch.uint8))
    assert torch.equal(ours[1], steps[1]) and ours[1].is_contiguous()


@pytest.mark.parametrize("cast", CASTS)
def test_casts_take_each_matrix_of_a_batch_alone(cast):
    x = randn(2, 3, 70, 40).mT
    values, scales = cast(x, gran_k=32)
    assert values.is_contiguous() and scales.is_contiguous()
    for index in itertools.product(range(2), range(3)):
        alone = cast(x[index], gran_k=32)
        assert torch.equal(values[index].float(), alone[0].float())
        assert torch.equal(scales[index], alone[1])


def test_casts_a_vector_and_no_rows():
    assert [x.shape for x in per_token_cast_to_fp8(randn(200))] == [(200,), (2,)]
    assert [x.shape for x in per_token_cast_to_fp8(randn(0, 200))] == [(0, 200), (0, 2)]
    with pytest.raises(ValueError, match="at least a matrix"):
        per_block_cast_to_fp8(randn(200))
    with pytest.raises(ValueError, match="gran_k is 0"):
        per_token_cast_to_fp8(randn(200), gran_k=0)


def test_casts_along_chosen_dimensions():
    x = randn(3, 5, 8)
    values, scales = deep_gemm.per_custom_dims_cast_to_fp8(x, (0, -1))
    assert torch.equal(scales, x.abs().amax(1).float() / 448)
    torch.testing.assert_close(values.float() * scales[:, None], x.float(), rtol=0.07, atol=1e-3)


def test_packs_powers_of_two():
    x = torch.tensor([448.0, 896.0, 224.0]).repeat_interleave(32)[None]
    values, packed = per_token_cast_to_fp8(x, True, 32, use_packed_ue8m0=True)
    assert packed.tolist() == [[0x7F7E807F]]
    assert torch.equal(deep_gemm.cast_back_from_fp8(values, packed, 32, True), x)
    with pytest.raises(ValueError, match="powers of two"):
        per_token_cast_to_fp8(3 * x, use_packed_ue8m0=True)
    extremes = deep_gemm.ceil_to_ue8m0(torch.tensor([0, -3, math.inf]))
    assert extremes.tolist() == [2.0**-126, 4, 2.0**127]


def test_lays_scales_out_as_deep_gemm_does_on_hopper():
    of_a, of_b = torch.rand(2, 37, 3), torch.rand(2, 2, 3)
    for recipe, is_sfa in (((1, 128, 128), True), ((1, 1, 128), False), ((1, 128), None)):
        laid_out = transform_sf_into_required_layout(of_a, 37, 300, recipe, 2, is_sfa)
        assert laid_out.stride() == (120, 1, 40) and torch.equal(laid_out, of_a)
    assert transform_sf_into_required_layout(of_b, 200, 300, (1, 128, 128), 2, False) is of_b

    with pytest.raises(ValueError, match=r"expected \(2, 3\)"):
        transform_sf_into_required_layout(of_b, 200, 300, (128, 128))
    with pytest.raises(ValueError, match="three numbers with is_sfa"):
        transform_sf_into_required_layout(of_b, 200, 300, (1, 128, 128), 2)
    with pytest.raises(NotImplementedError, match=r"blocks of \(1, 64\)"):
        transform_sf_into_required_layout(of_a, 37, 192, (1, 64), 2)
    assert torch.equal(transform_sf_into_required_layout(of_a, 37, 96, (1, 32), 2), of_a)
