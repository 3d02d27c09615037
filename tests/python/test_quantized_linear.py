"""The linear layer on quantised weights: on the emulator, on a GPU, and by the CPU's reference."""

import pytest

torch = pytest.importorskip("torch")

from quantized_cases import BF16, F16, KINDS, Kind, each_of, every_code

import tilewise
from tilewise import InputError, linear
from tilewise._torch.call import ACTIVATIONS, GATED
from tilewise._torch.quantized.linear import warm_up_quantized

INT4 = Kind("int4", 128)
W4A8 = Kind("int4", 128, activations="fp8")
FP8_ROWS = Kind("fp8", 0, activations="fp8")
FP8_BLOCKS = Kind("fp8", 128, activations="fp8")


def values_of(codes, scales):
    depth = {-(-codes.shape[-1] // 128): 128, 1: codes.shape[-1]}.get(scales.shape[-1], 32)
    return codes.double() * scales.repeat_interleave(depth, -1)[..., : codes.shape[-1]]


def expected_of(x, weight, bias=None, residual=None, activation=None):
    if weight.activations and not isinstance(x, tuple):
        depth = weight.group_size if weight.activation_scaling == "block" else 128
        x = tilewise.quantize_fp8(x, weight.activation_scaling, block_size=depth)
    x = values_of(*x) if isinstance(x, tuple) else x.double()
    result = x @ weight.dequantize(torch.float32).double().T + (0 if bias is None else bias)
    result = ACTIVATIONS[activation](result) if activation else result
    return result + (0 if residual is None else residual)


def assert_rounded(result, expected, weight):
    """FP8 tensor cores keep about 14 bits of their sums."""
    assert result.dtype == weight.dtype and result.shape == expected.shape
    slack = (2e-3 if weight.activations else 2e-5) * expected.abs().max().item()
    rounding = torch.finfo(weight.dtype).eps / 2
    torch.testing.assert_close(result.double(), expected, rtol=rounding * 1.05, atol=slack)


def layer_of(kind, n, k):
    return kind.quantize(torch.randn(n, k) / k**0.5)


@each_of(KINDS)
def test_the_kernels_multiply_by_every_codes_value(kind, device):
    weight = kind.from_codes(*every_code(kind, 259, 256))
    x = torch.eye(256, dtype=kind.dtype)
    if kind.activations:
        x = x.to(torch.float8_e4m3fn), torch.ones(1)
    assert torch.equal(linear(x, weight), weight.dequantize().T)


@each_of([INT4, Kind("int4", 32, True), Kind("mxfp4", 32)])
def test_scales_may_be_very_great_or_small(kind, device):
    rows = torch.arange(-48.0, 48).exp2()[:, None]
    weight = kind.quantize(torch.randn(96, 256) * rows)
    assert torch.equal(linear(torch.eye(256, dtype=BF16), weight), weight.dequantize().T)


@each_of([INT4, Kind("mxfp4", 32), Kind("int8", 0, dtype=F16), W4A8, FP8_ROWS, FP8_BLOCKS])
def test_any_rows_and_depth(kind, device):
    k = 1152 if kind.group_size == 128 else 2880
    weight = layer_of(kind, 200, k)
    for rows in ((), (1,), (2, 7), (70,), (300,)):
        x = torch.randn(*rows, k, dtype=kind.dtype)
        assert_rounded(linear(x, weight), expected_of(x, weight), weight)
    assert linear(x[:0], weight).shape == (0, 200)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@each_of([INT4, FP8_BLOCKS])
def test_every_epilogue(kind, activation, device):
    weight, x = layer_of(kind, 272, 256), torch.randn(3, 5, 256, dtype=BF16)
    bias = torch.randn(272, dtype=BF16)
    residual = torch.randn(3, 5, 136 if activation in GATED else 272, dtype=BF16)
    result = linear(x, weight, bias, residual=residual, activation=activation)
    expected = expected_of(x, weight, bias, residual, activation)
    torch.testing.assert_close(result.double(), expected, rtol=2**-7, atol=0.02)


@each_of([INT4, FP8_ROWS])
def test_views_and_broadcasts(kind, device):
    weight, wide = layer_of(kind, 24, 128), torch.randn(6, 4, 256, dtype=BF16)
    for x in (wide[..., :128], wide[..., ::2], wide.transpose(0, 1)[..., 128:], wide[0, 0, :128]):
        for residual in (wide[0, 0, :24], x[..., 8:32], x[..., :1]):
            bias = wide[0, 0, :48:2]
            result = linear(x, weight, bias, residual=residual)
            assert_rounded(result, expected_of(x, weight, bias, residual), weight)
    repeated = wide[0, :1, :128].expand(5, -1)
    assert_rounded(linear(repeated, weight), expected_of(repeated, weight), weight)


@each_of([W4A8, FP8_ROWS, FP8_BLOCKS])
def test_x_may_come_quantised_in_any_way(kind, device):
    weight, x = layer_of(kind, 136, 384), torch.randn(2, 9, 384, dtype=BF16)
    for scaling, size in (("tensor", 128), ("row", 128), ("block", 128), ("block", 32)):
        pair = tilewise.quantize_fp8(x, scaling, block_size=size)
        if kind == FP8_BLOCKS and size == 32:
            with pytest.raises(InputError, match="expected one float32, or 1 or 3 for each row"):
                linear(pair, weight)
        else:
            assert_rounded(linear(pair, weight), expected_of(pair, weight), weight)


@each_of([Kind("nvfp4", 16, dtype=F16), W4A8, FP8_BLOCKS])
def test_the_cpu_has_a_reference(kind):
    weight, x = layer_of(kind, 32, 256), torch.randn(2, 3, 256, dtype=kind.dtype)
    bias, residual = torch.randn(32, dtype=kind.dtype), torch.randn(16, dtype=kind.dtype)
    result = linear(x, weight, bias, residual=residual, activation="swiglu")
    assert_rounded(result, expected_of(x, weight, bias, residual, "swiglu"), weight)
    assert linear(x.to("meta"), weight.to("meta")).shape == (2, 3, 32)


@each_of([FP8_ROWS, Kind("int8", 0)])
def test_a_depth_may_be_unaligned(kind, device):
    for k in (72, 101):
        weight, x = layer_of(kind, 20, k), torch.randn(3, k, dtype=BF16)
        assert_rounded(linear(x, weight), expected_of(x, weight), weight)


def test_hints_reach_the_kernel(emulated):
    weight, following = layer_of(INT4, 16, 128), torch.empty(1000)
    linear(torch.randn(1, 128, dtype=BF16), weight, constant_weight=True, read_next=following)
    (call,) = emulated
    assert call.constant_b and call.read_next == (following.data_ptr(), 4000)


@pytest.mark.parametrize("activation", [None, "swiglu"])
@each_of([INT4, FP8_BLOCKS])
def test_gradients_are_the_dequantised_layers(kind, activation, device):
    weight = layer_of(kind, 32, 128)
    shapes = (2, 3, 128), (32,), (3, 16 if activation else 32)
    leaves = [torch.randn(shape, dtype=BF16, requires_grad=True) for shape in shapes]
    x, bias, residual = leaves
    result = linear(x, weight, bias, residual=residual, activation=activation, read_next=x)
    plain = x.float() @ weight.dequantize(torch.float32).T + bias
    plain = (ACTIVATIONS[activation](plain) if activation else plain) + residual
    grad = torch.randn_like(result)
    found = torch.autograd.grad(result, leaves, grad)
    for ours, theirs in zip(found, torch.autograd.grad(plain, leaves, grad.float()), strict=True):
        assert (ours - theirs).norm() < (0.05 if kind.activations else 0.01) * theirs.norm()


def test_transforms_see_through_it():
    weight, x = layer_of(INT4, 8, 128), torch.randn(3, 128, dtype=BF16)
    result, tangent = torch.func.jvp(lambda x: linear(x, weight), (x,), (2 * x,))
    assert torch.equal(tangent, 2 * result)
    assert_rounded(torch.vmap(lambda row: linear(row, weight))(x), expected_of(x, weight), weight)


def test_autocast_takes_the_weights_type(device):
    weight, x = layer_of(INT4, 16, 128), torch.randn(4, 128)
    with torch.autocast(device, F16):
        result = linear(x, weight, torch.zeros(16), residual=x[:, :16])
    assert torch.equal(result, x[:, :16] + linear(x.to(BF16), weight))


@each_of([INT4, FP8_BLOCKS])
def test_it_compiles_into_one_graph(kind, device):
    first, second = layer_of(kind, 256, 128), layer_of(kind, 16, 128)

    def network(x):
        hidden = linear(x, first, activation="swiglu", read_next=second)
        return linear(hidden, second, residual=x[:, :16]) + second.dequantize()[:, 0]

    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(network, fullgraph=True, dynamic=True, backend=backend)
    for rows in (5, 9):
        x = torch.randn(rows, 128, dtype=BF16)
        assert torch.equal(compiled(x), network(x))
    x.requires_grad_()
    found = [torch.autograd.grad(each(x).sum(), x)[0] for each in (compiled, network)]
    assert (found[0] - found[1]).norm() < 0.03 * found[1].norm()


@pytest.mark.gpu
@each_of([INT4, FP8_BLOCKS])
def test_a_warmed_layer_compiles_nothing_and_is_captured(kind):
    with torch.device("cuda"):
        weight, x = layer_of(kind, 1024, 512), torch.randn(40, 512, dtype=BF16)
    warm_up_quantized(weight, False, None, False, 64)
    graph = torch.cuda.CUDAGraph()
    settings = tilewise.configure(compile="never")
    try:
        with torch.cuda.graph(graph):
            result = linear(x, weight, constant_weight=True)
    finally:
        tilewise.configure(**settings)
    x.normal_()
    graph.replay()
    assert_rounded(result, expected_of(x, weight), weight)


@each_of([INT4, W4A8, FP8_ROWS, FP8_BLOCKS, Kind("nvfp4", 16)])
def test_warming_up_checks_a_whole_call(kind, emulated):
    warm_up_quantized(layer_of(kind, 32, 256), True, "swiglu", True, 100)
    with pytest.raises(InputError, match="multiple of 8"):
        warm_up_quantized(layer_of(kind, 24, 256), False, "swiglu", False, 100)


@each_of([INT4, FP8_BLOCKS])
def test_bad_calls_are_refused(kind, device):
    weight, x = layer_of(kind, 24, 128), torch.randn(2, 128, dtype=BF16)

    def refused(message, *arguments, **options):
        with pytest.raises(InputError, match=message):
            linear(*arguments, **options)

    refused("takes dense rows of 128", x[:, :64], weight)
    refused(r"x is torch.float16, but the weight is for torch.bfloat16", x.half(), weight)
    refused("x is on meta", x.to("meta"), weight)
    refused("the bias is", x, weight, x[0])
    refused("the bias is torch.float16", x, weight, x[0, :24].half())
    refused("the residual is", x, weight, residual=x)
    refused("the activation is 'none'", x, weight, activation="none")
    refused("multiple of 8", x, weight, activation="swiglu")
    refused("x's scales go with", (x, torch.ones(1)), weight)
    refused(r"weight\[expert\]", x, tilewise.QuantizedWeight.stack([weight]))
