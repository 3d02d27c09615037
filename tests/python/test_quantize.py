"""Making, reading, joining and storing quantised weights."""

import copy
import dataclasses
import io
import math
import pickle

import pytest

torch = pytest.importorskip("torch")

from packed_weights import PackedLayout
from quantized_cases import (
    BF16,
    E2M1,
    E4M3,
    F16,
    KINDS,
    Kind,
    each_of,
    every_code,
    meaning_of,
    same_bits,
)

import tilewise
from tilewise import InputError, QuantizedWeight

PACKED = [kind for kind in KINDS if kind.format != "fp8" or not kind.activations]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def uneven(*shape):
    """Rows of very different sizes, with outliers and a group of zeros."""
    weight = torch.randn(shape) * torch.randn(*shape[:-1], 1).exp() * 0.05
    weight[..., ::37] *= 6
    weight[..., 0, :128] = 0
    return weight


@each_of(KINDS)
def test_every_code_keeps_its_value(kind, device):
    plain = every_code(kind, 2, 259, 384)
    weight = kind.from_codes(*plain)
    assert (weight.group_size, weight.zero_points) == (kind.group_size, kind.zero_points)
    assert torch.equal(weight.dequantize(torch.float32), meaning_of(kind, *plain))
    assert torch.equal(weight.dequantize(), meaning_of(kind, *plain).to(kind.dtype))
    assert torch.equal(weight.to_codes().codes, plain[0])
    assert same_bits(kind.from_codes(*weight.to_codes()).tensors, weight.tensors)


@each_of(PACKED)
def test_the_memory_is_as_the_kernels_read_it(kind):
    k = 5 * (kind.group_size or 21)
    weight = kind.quantize(uneven(2, 13, k))
    inputs = E4M3 if kind.activations else kind.dtype
    layout = PackedLayout(kind.format, kind.group_size, kind.zero_points, inputs, 32, k)
    assert weight.codes.numel() == layout.code_bytes
    assert weight.group_scales.numel() == layout.scale_bytes
    read = layout.weights(weight.codes.flatten(), weight.group_scales.flatten()).view(2, 16, k)
    columns = 1 if weight.column_scales is None else weight.column_scales[..., None]
    assert torch.equal(read[:, :13].float() * columns, weight.dequantize(torch.float32))
    assert not read[:, 13:].any()
    assert not weight.codes.view(2, 2, layout.slabs, 8, -1)[:, 1, :, 5:].any()


@each_of(KINDS)
def test_each_weight_gets_its_nearest_code(kind, device):
    values = uneven(2, 40, 256)
    weight = kind.quantize(values)
    codes, scales, zeros, columns = weight.to_codes()
    depth = kind.group_size or 256
    scales = scales.repeat_interleave(weight.block_rows, -2)[:, :40].repeat_interleave(depth, -1)
    scales = scales if columns is None else scales * columns[..., None]
    units = (values / scales).where(scales != 0, 0)
    if kind.format == "fp8":
        assert torch.equal(codes.view(E4M3).float(), units.clamp(-448, 448).to(E4M3).float())
    elif kind.format.startswith("int"):
        zeros = zeros.repeat_interleave(depth, -1) if kind.zero_points else 1 << kind.bits - 1
        assert (codes.float() - zeros - units).abs().max() <= 0.5001
    else:
        distances = (units[..., None] - torch.tensor(E2M1)).abs()
        assert torch.equal(
            distances.gather(-1, codes.long()[..., None])[..., 0], distances.amin(-1)
        )
    # And the scales waste none of the codes' range.
    error = (weight.dequantize(torch.float32) - values).norm() / values.norm()
    assert error < {"int8": 0.02, "fp8": 0.03}.get(kind.format, 0.16 if depth <= 32 else 0.3)


def test_scales_follow_each_formats_rule():
    values = uneven(16, 128)
    largest = values.abs().unflatten(-1, (-1, 16)).amax(-1)
    nv = tilewise.quantize(values, "nvfp4").to_codes()
    assert torch.equal(nv.column_scales, (largest.max() / 2688).expand(16))
    assert torch.equal(nv.scales, (largest / 6 / nv.column_scales[0]).to(E4M3).float())

    mx = tilewise.quantize(values, "mxfp4").to_codes().scales
    reach = (largest.unflatten(-1, (-1, 2)).amax(-1) / mx)[1:]
    assert reach.min() >= 3.5 and reach.max() < 7
    assert torch.equal(tilewise.quantize(values, "fp8", None).column_scales, largest.amax(-1) / 448)

    steps = torch.arange(-8.0, 8).repeat(8, 8) / 4
    assert torch.equal(tilewise.quantize(steps, "int4").dequantize().float(), steps)
    shifted = tilewise.quantize(steps + 1.5, "int4", zero_points=True)
    assert torch.equal(shifted.dequantize().float(), steps + 1.5)


@pytest.mark.parametrize("dtype", [BF16, F16])
def test_every_16_bit_value_is_read_and_rounded_as_pytorch_does(dtype, device):
    values = torch.arange(-(1 << 15), 1 << 15).short().view(dtype)
    values = values.where(values.abs() <= 448, 448).view(1, -1)
    codes = tilewise.quantize(values, "fp8", None).to_codes().codes
    assert torch.equal(codes, values.to(E4M3).view(torch.uint8))
    scales = torch.randn(4096, 1) * torch.randint(-30, 10, (4096, 1)).exp2()
    nines = torch.full((4096, 32), 9, dtype=torch.uint8)
    weight = QuantizedWeight.from_codes("int4", nines, scales, dtype=dtype)
    assert torch.equal(weight.dequantize()[:, :1], scales.to(dtype))


@pytest.mark.gpu
@each_of(KINDS)
def test_the_gpu_gives_the_cpus_bits(kind):
    values = uneven(3, 1024, 77).to(kind.dtype).mT
    here, there = kind.quantize(values), kind.quantize(values.cuda())
    assert there.device.type == "cuda"
    assert same_bits(here.tensors, there.tensors)
    assert same_bits(here.to_codes(), there.to_codes())
    assert same_bits([here.dequantize()], [there.dequantize()])


def test_views_and_whole_rows():
    values = uneven(2, 96, 24).to(BF16).mT[:, ::2]
    for group_size in (None, 0, -1, 96):
        weight = tilewise.quantize(torch.nn.Parameter(values), "int8", group_size)
        assert (weight.group_size, weight.shape, weight.dtype) == (0, (2, 12, 96), BF16)
        assert same_bits(weight.tensors, tilewise.quantize(values.contiguous(), "int8", 0).tensors)
    planned = tilewise.quantize(values.to("meta"), "mxfp4")
    assert planned.nbytes == tilewise.quantize(values, "mxfp4").nbytes
    assert planned.to(F16).dequantize().shape == (2, 12, 96)


@pytest.mark.parametrize("activations", [None, "fp8"])
@pytest.mark.parametrize("rows, depth", [(128, 128), (32, 32), (1, 32), (64, 256), (1, 0), (0, 0)])
def test_fp8_takes_a_checkpoints_blocks(rows, depth, activations):
    n, k = 200, 576
    codes = torch.randn(n, k).to(E4M3)
    scales = torch.rand(-(-n // (rows or n)), -(-k // (depth or k))) + 0.5
    weight = QuantizedWeight.from_codes("fp8", codes, scales, dtype=BF16, activations=activations)
    spread = scales.repeat_interleave(rows or n, 0).repeat_interleave(depth or k, 1)[:n, :k]
    rounding = 0 if activations or depth == 0 else 2**-7
    expected = codes.float() * spread
    torch.testing.assert_close(weight.dequantize(torch.float32), expected, rtol=rounding, atol=0)


def test_column_scales_may_be_a_tensors_or_an_experts():
    kind = Kind("nvfp4", 16)
    codes, scales, _, columns = every_code(kind, 3, 8, 64)
    for given in (columns[0, 0], columns[:, 0], columns[:, :1], columns):
        whole = given.reshape(*given.shape, *[1] * (2 - given.dim())).expand(3, 8)
        assert torch.equal(kind.from_codes(codes, scales, None, given).column_scales, whole)


@each_of([kind for kind in KINDS if kind.dtype == BF16])
def test_joining_and_cutting_change_no_value(kind):
    for sizes in ((128, 256, 5), (3, 40, 16)):
        parts = [kind.quantize(uneven(n, 256)) for n in sizes]
        whole = QuantizedWeight.cat(parts)
        values = torch.cat([part.dequantize() for part in parts])
        assert torch.equal(whole.dequantize(), values)
        for rows in (slice(0, 128), slice(16, None), slice(5, 20), slice(1, None, 2)):
            assert torch.equal(whole[rows].dequantize(), values[rows])
    experts = QuantizedWeight.stack([whole[::1], whole])
    assert torch.equal(experts[1].dequantize(), values)
    assert torch.equal(QuantizedWeight.cat([experts[1:]] * 2).dequantize()[0], values.repeat(2, 1))


@each_of([kind for kind in KINDS if kind.dtype == BF16])
def test_another_dtype_repacks_the_same_codes(kind):
    plain = every_code(kind, 19, 256)
    converted = kind.from_codes(*plain).to(F16)
    assert converted.dtype == F16 and converted.to(F16).to("cpu") is converted
    assert same_bits(converted.tensors, kind._replace(dtype=F16).from_codes(*plain).tensors)


@each_of([KINDS[2], KINDS[13], KINDS[-1]])
def test_stored_weights_come_back(kind):
    weight = kind.quantize(uneven(2, 20, 256))
    file = io.BytesIO()
    torch.save({"layer": weight}, file)
    file.seek(0)
    for back in (
        torch.load(file, weights_only=True)["layer"],
        copy.deepcopy(weight),
        QuantizedWeight.from_state_dict(weight.state_dict()),
    ):
        assert back.form == weight.form and same_bits(back.tensors, weight.tensors)


def test_layout_1_keeps_its_meaning():
    state = {
        "layout": torch.tensor([1, 0, 32, 1, 0, 0, 1, 1, 64]),
        "codes": torch.arange(256).byte()[None],
        "group_scales": torch.tensor([[128, 63, 3, 0, 0, 64, 1, 0] * 8]).byte(),
    }
    weight = QuantizedWeight.from_state_dict(state)
    assert pickle.loads(pickle.dumps(weight)).dequantize()[0, [0, 1, 2, 16, 33, 63]].tolist() == [
        *(-3, -1, 5, -2, 10, 0)
    ]
    with pytest.raises(InputError, match="stored in layout 2"):
        QuantizedWeight.from_state_dict(state | {"layout": state["layout"] + 1})
    with pytest.raises(InputError, match="damaged"):
        QuantizedWeight.from_state_dict(state | {"layout": state["layout"][:3]})
    with pytest.raises(InputError, match=r"the codes of .* expected \(\(1, 256\)"):
        QuantizedWeight.from_state_dict(state | {"codes": state["codes"][:, :128]})
    with pytest.raises(InputError, match="group_scales"):
        dataclasses.replace(weight, group_scales=None)


@each_of([kind for kind in KINDS if kind.dtype == BF16])
def test_nan_and_infinity_are_refused(kind, device):
    for bad in (math.nan, -math.inf):
        values = uneven(9, 256)
        values[8, 200] = bad
        with pytest.raises(InputError, match="a weight is NaN or infinite"):
            kind.quantize(values)
    codes, scales, zeros, columns = every_code(kind, 9, 256)
    scales[8, -1] = 255 if scales.dtype == torch.uint8 else math.nan
    with pytest.raises(InputError, match="a scale is NaN or infinite"):
        kind.from_codes(codes, scales, zeros, columns)


@each_of([kind for kind in PACKED if kind.dtype == F16 and not kind.activations])
def test_what_overflows_float16_is_refused(kind, device):
    with pytest.raises(InputError, match="overflows f16"):
        kind.quantize(uneven(9, 256) + 1e5)


def test_a_scale_too_great_for_the_kernels_is_refused(device):
    values = torch.full((8, 128), 2.0**60)
    assert torch.equal(tilewise.quantize(values / 8, "mxfp4").dequantize().float(), values / 8)
    for format in ("int4", "mxfp4"):
        with pytest.raises(InputError, match=r"its scale is 2\^56 or more"):
            tilewise.quantize(values, format)


def test_bad_codes_are_refused(device):
    def refused(message, format, code, scale, zeros=None, columns=None, groups=2):
        codes = torch.full((8, 64), code, dtype=torch.uint8)
        scales = torch.full((8, groups), scale)
        with pytest.raises(InputError, match=message):
            QuantizedWeight.from_codes(format, codes, scales, zeros, columns, dtype=BF16)

    refused("above 15; expected one code in each byte", "int4", 16, 1.0)
    refused("E4M3's NaN", "fp8", 255, 1.0)
    refused("not a power of two", "mxfp4", 1, 3.0)
    refused("not an E4M3 value of 0 or more", "nvfp4", 1, -1.0, groups=4)
    refused("zero point of int4 is above 15", "int4", 1, 1.0, torch.full((8, 2), 16))
    refused("not from 0 to 255", "int8", 1, 1.0, torch.full((8, 2), -1))
    refused("has no zero points", "mxfp4", 1, 1.0, torch.full((8, 2), 1))
    refused("column_scales is given, but the format has none", "int4", 1, 1.0, None, torch.ones(8))
    refused(r"column_scales have the shape \[7\]", "fp8", 1, 1.0, None, torch.ones(7))
    refused(r"the scales have the shape \[8, 3\]", "int4", 1, 1.0, groups=3)
    refused(r"a scale for each 16 codes", "nvfp4", 1, 1.0)
    refused("expected floats", "int4", 1, 1)


@pytest.mark.parametrize(
    "message, arguments, options",
    [
        ("the format is 'int3'", ("int3",), {}),
        ("k is 192; expected a multiple of the group size, 128", ("int4",), {}),
        ("the group size is 48", ("int8", 48), {}),
        ("mxfp4's groups are of 32, not 64", ("mxfp4", 64), {}),
        ("int8 weights take bf16 or f16 inputs", ("int8", 64), {"activations": "fp8"}),
        ("a scale covers 64 x 64", ("fp8", 64), {"activations": "fp8"}),
        ("activations is 'int8'", ("int4", 64), {"activations": "int8"}),
        ("the dtype is torch.float32", ("int4", 64), {"dtype": torch.float32}),
    ],
)
def test_bad_settings_are_refused(message, arguments, options):
    with pytest.raises(InputError, match=message):
        tilewise.quantize(torch.ones(8, 192), *arguments, **options)


def test_bad_weights_are_refused():
    for bad in (torch.ones(128), torch.ones(0, 128), torch.ones(8, 128).long()):
        with pytest.raises(InputError, match="the weight"):
            tilewise.quantize(bad, "int4")
    with pytest.raises(InputError, match="can't be joined"):
        QuantizedWeight.cat(tilewise.quantize(torch.ones(8, 128), "int4", g) for g in (64, 128))
