"""Results of the PyTorch functions, on the emulator and on a GPU."""

import random

import pytest

import tilewise

torch = pytest.importorskip("torch")

from emulator import ACTIVATIONS
from tensors import E4M3, assert_close, dequantised, randn, random_view, scales, seeds
from torch.utils.flop_counter import FlopCounterMode

from tilewise._torch import launch


def random_shapes(rng):
    m, n, k = (rng.choice([0, 1, 1, 3, 8, 8, 8, 24, 24, 24, 40, 40]) for _ in range(3))
    batch = [rng.choice([1, 2, 3]) for _ in range(rng.randrange(4))]

    def own_batch():
        return [rng.choice([size, size, 1]) for size in batch[rng.choice([0, 0, 1, 3]) :]]

    a = [k] if rng.random() < 0.15 else [*own_batch(), m, k]
    b = [k] if rng.random() < 0.15 else [*own_batch(), k, n]
    return a, b


def test_views_and_broadcasts_multiply_as_in_torch(device):
    for seed in seeds(device, 600):
        # The second call has other values in the same layout, and follows the first's plan.
        for _ in range(2):
            rng = random.Random(seed)
            a, b = (random_view(rng, shape) for shape in random_shapes(rng))
            result = tilewise.matmul(a, b)
            assert result.is_contiguous()
            assert_close(result, a.double() @ b.double())


def test_any_view_takes_the_result(device):
    for seed in seeds(device, 200):
        for _ in range(2):
            rng = random.Random(seed)
            a, b = (randn(*shape) for shape in random_shapes(rng))
            exact = a.double() @ b.double()
            out = random_view(rng, exact.shape)
            if 0 not in out.stride():
                assert tilewise.matmul(a, b, out=out) is out
                assert_close(out, exact)


def test_the_result_may_overwrite_an_operand(device):
    a, b = randn(256, 256), randn(256, 256)
    exact = a.double() @ b.double()
    assert_close(tilewise.matmul(a, b, out=a), exact)
    assert a._version == 1


def test_an_empty_output_is_resized(device):
    a, b = randn(2, 8, 16), randn(16, 24)
    for multiply in (tilewise.matmul, torch.compile(tilewise.matmul, backend="eager")):
        out = randn(0)
        assert multiply(a, b, out=out) is out
        assert_close(out, a.double() @ b.double())
        with pytest.raises(RuntimeError, match="the output to have the same dtype"):
            multiply(a, b, out=torch.empty(0))


def test_a_negated_view_does_not_follow_its_twin_s_plan(emulated):
    given = [randn(8, 16), randn(24, 16), randn(24), randn(8, 24)]
    for negated in (None, 0, 1, 2, 3):
        x, weight, bias, residual = (
            t._neg_view() if i == negated else t for i, t in enumerate(given)
        )
        exact = x.double() @ weight.double().T + bias + residual
        assert_close(tilewise.linear(x, weight, bias, residual=residual), exact)


def test_gradients_are_those_of_torch(device):
    for seed in seeds(device, 150):
        rng = random.Random(seed)
        ours = [random_view(rng, shape).requires_grad_() for shape in random_shapes(rng)]
        exact = [x.detach().double().requires_grad_() for x in ours]
        result = tilewise.matmul(*ours)
        grad = random_view(rng, result.shape)
        result.backward(grad)
        torch.matmul(*exact).backward(grad.double())
        for x, reference in zip(ours, exact, strict=True):
            assert_close(x.grad, reference.grad, tolerance=0.03)


def test_usual_views_are_not_copied(emulated):
    weight, x = randn(48, 32), randn(4, 6, 96)
    for _ in range(2):
        tilewise.matmul(x[..., 32:64], weight.T)
        tilewise.matmul(x[:, -1:, :48], weight)
        tilewise.matmul(x[0, :, :8].T, x[..., :16])
    seen = [(run.m, run.batch, run.a_layout, run.lda, run.b_layout, run.ldb) for run in emulated]
    assert seen[:3] == [
        (24, 1, "row", 96, "col", 32),
        (4, 1, "row", 576, "row", 32),
        (8, 4, "col", 96, "row", 96),
    ]
    assert seen[3:] == seen[:3]
    assert emulated[2] is emulated[5]  # The others need no plan.


def test_one_token_s_weight_gradient_has_the_usual_layouts(emulated):
    for tokens in (1, 2):
        tilewise.matmul(randn(tokens, 48).T, randn(tokens, 32))
    assert [(run.a_layout, run.b_layout) for run in emulated] == [("col", "row")] * 2


def test_large_operands_are_aligned_by_a_copy(device, monkeypatch):
    monkeypatch.setattr("tilewise._core.is_worth_aligning", lambda *sizes: True)
    a, b = randn(2, 65, 67), randn(67, 69)
    for left, right in ((a, b), (b.T, a.mT), (a.mT, a)):
        exact = left.double() @ right.double()
        assert_close(tilewise.matmul(left, right, out=randn(*exact.shape)), exact)


def test_only_a_large_unaligned_product_waits_for_a_plan(emulated):
    def needs_plan(size):
        square = torch.empty(size, size, dtype=torch.bfloat16)
        return tilewise._core.matmul_product(square, square) is None

    assert [needs_plan(size) for size in (2047, 2049, 2056)] == [False, True, False]


def test_a_batch_is_no_reuse_of_its_operands(emulated):
    a, b = (torch.empty(32, size, 3501, dtype=torch.bfloat16) for size in (250, 900))
    assert tilewise._core.matmul_product(a, b.mT) is not None


def test_float16_and_tf32(device):
    a, b = randn(40, 64, dtype=torch.float32), randn(64, 24, dtype=torch.float32)
    assert_close(tilewise.matmul(a.half(), b.half()), a @ b, torch.float16)
    torch.set_float32_matmul_precision("high")
    try:
        for operand in (b, b.T.contiguous().T):
            assert_close(tilewise.matmul(a, operand), a.double() @ b.double(), torch.float32, 0.002)
    finally:
        torch.set_float32_matmul_precision("highest")
    with pytest.raises(RuntimeError, match="set_float32_matmul_precision"):
        tilewise.matmul(a, operand)


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
def test_linear_with_its_epilogue(device, activation):
    def exact(x, weight, bias, residual, between=torch.float64):
        sums = (x @ weight.T + bias).to(between)
        return ACTIVATIONS.get(activation, lambda y: y)(sums) + residual

    width = 32 if activation and activation.endswith("glu") else 64
    for seed in seeds(device, 20):
        rng = random.Random(seed)
        batch = rng.choice([(), (5,), (2, 5)])
        shapes = [(*batch, 48), (64, 48), (64,), (*batch[rng.randrange(2) :], width)]
        tensors = [random_view(rng, shape) for shape in shapes]
        doubles = [x.double().requires_grad_() for x in tensors]
        for needs_gradient in (False, False, True):
            x, weight, bias, residual = (x.requires_grad_(needs_gradient) for x in tensors)
            result = tilewise.linear(x, weight, bias, activation=activation, residual=residual)
            assert_close(result, exact(*doubles), tolerance=0.02)
        result.sum().backward()
        # PyTorch differentiates the activation at the rounded sums, and a clamp has edges.
        exact(*doubles, between=torch.bfloat16).sum().backward()
        for x, reference in zip(tensors, doubles, strict=True):
            assert_close(x.grad, reference.grad, tolerance=0.03)


def test_the_usual_epilogues_need_no_plan(emulated):
    x, weight, bias, added = randn(2, 3, 16), randn(32, 16), randn(32), randn(2, 3, 24)[..., :16]
    exact = ACTIVATIONS["swiglu"](x.double() @ weight.double().T + bias) + added
    assert_close(tilewise.linear(x, weight, bias, activation="swiglu", residual=added), exact)
    operator = torch.ops.tilewise.linear.default
    assert_close(operator(x[0, :1], weight, bias, added[0, :1], "swiglu", False), exact[0, :1])
    assert not launch._plans
    assert operator(x, weight, bias, added.requires_grad_(), "swiglu", False).requires_grad
    with pytest.raises(RuntimeError, match="the residual is 3x2x16; expected 2x3x16"):
        tilewise.linear(x, weight, activation="swiglu", residual=randn(3, 2, 16))


def test_only_the_weight_itself_is_constant(emulated):
    x, weight = randn(4, 16), randn(8, 32)
    tilewise.linear(x, weight[:, :16], constant_weight=True)
    tilewise.linear(x, weight[:, :16])
    tilewise.linear(x, weight[:, ::2], constant_weight=True)
    with torch.autocast("cpu"):
        tilewise.linear(x, weight[:, :16].float(), constant_weight=True)
    assert [run.constant_b for run in emulated] == [True, False, False, False]


@pytest.mark.parametrize(
    ("a_batch", "b_batch", "a_scale_shape", "b_scale_shape"),
    [
        ((), (), (), (1,)),
        ((), (), (24, 1), (1, 144)),
        ((), (), (), (144,)),
        ((2,), (), (1, 1), ()),
        ((2,), (), (2, 1, 1), ()),
        ((2,), (), (2, 24, 1), (1, 144)),
        ((2,), (), (24, 1), (2, 1, 144)),
        ((2, 1), (3,), (2, 1, 24, 1), (3, 1, 1)),
    ],
)
def test_tensor_and_row_scales(device, a_batch, b_batch, a_scale_shape, b_scale_shape):
    for _ in range(2):
        a, b = randn(*a_batch, 24, 64, dtype=E4M3), randn(*b_batch, 144, 64, dtype=E4M3).mT
        a_scales, b_scales, bias = scales(*a_scale_shape), scales(*b_scale_shape), randn(144)
        exact = (a.double() * a_scales) @ (b.double() * b_scales) + bias
        assert_close(tilewise.scaled_matmul(a, b, a_scales, b_scales, bias=bias), exact)


def test_block_scales_in_any_layout(device):
    for seed in seeds(device, 100):
        rng = random.Random(seed)
        m, n, k = rng.choice([1, 24]), rng.choice([64, 272]), rng.choice([128, 200, 272])
        a_batch, b_batch = rng.choice([(), (2,)]), rng.choice([(), (2,)])
        a, b = random_view(rng, (*a_batch, m, k), E4M3), random_view(rng, (*b_batch, n, k), E4M3)
        a_scales = random_view(rng, (*a_batch, m, -(-k // 128)), torch.float32)
        b_scales = random_view(rng, (*b_batch, -(-n // 128), -(-k // 128)), torch.float32)
        result = tilewise.scaled_matmul(a, b.mT, a_scales, b_scales.mT, out_dtype=torch.float32)
        exact = dequantised(a, a_scales, 1) @ dequantised(b, b_scales, 128).mT
        assert_close(result, exact, torch.float32)


E8M0 = getattr(torch, "float8_e8m0fnu", None)


@pytest.mark.parametrize(
    ("columns", "depth", "a_type", "b_type", "scaling"),
    [
        (32, 32, torch.float32, torch.float32, "block_32x32_f32"),
        (1, 32, E8M0, E8M0, "block_1x32_e8m0"),
        (1, 128, torch.bfloat16, torch.bfloat16, "block_1x128_bf16"),
        (128, 128, torch.float32, torch.bfloat16, "block"),
    ],
)
def test_other_block_scales(device, request, columns, depth, a_type, b_type, scaling):
    if a_type is None:
        pytest.skip("this PyTorch has no E8M0")
    a, b = randn(2, 24, 304, dtype=E4M3), randn(272, 304, dtype=E4M3)
    a_scales = (4 * scales(2, 24, -(-304 // depth)) ** 2).to(a_type)
    b_scales = (4 * scales(-(-272 // columns), -(-304 // depth)) ** 2).to(b_type)
    exact = dequantised(a, a_scales, 1, depth) @ dequantised(b, b_scales, columns, depth).T
    assert_close(tilewise.scaled_matmul(a, b.T, a_scales, b_scales.T), exact)
    assert device != "cpu" or request.getfixturevalue("emulated")[0].scaling == scaling


def test_narrow_scales_of_rows_are_widened(device):
    a, b = randn(24, 64, dtype=E4M3), randn(16, 64, dtype=E4M3).T
    a_scales, b_scales, added = scales(24, 1).bfloat16(), scales().bfloat16(), randn(24, 16)
    exact = ((a.double() * a_scales) @ (b.double() * b_scales)).relu() + added
    result = tilewise.scaled_matmul(a, b, a_scales, b_scales, activation="relu", residual=added)
    assert_close(result, exact)


@pytest.mark.parametrize("kind", ["matrix", "rows", "batch", "groups"])
def test_a_gated_result_in_fp8_is_the_cast_of_the_plain_one(device, kind):
    if device == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("it needs a Hopper GPU")
    a_batch, b_batch = (2,) * (kind == "rows"), (2,) * (kind in ("batch", "groups"))
    a, b = randn(*a_batch, 24, 256, dtype=E4M3), randn(*b_batch, 768, 256, dtype=E4M3).mT
    given = {"a_scales": scales(*a_batch, 24, 2) / 8, "b_scales": scales(*b_batch, 2, 6)}
    multiply = tilewise.grouped_matmul if kind == "groups" else tilewise.scaled_matmul
    if kind == "groups":
        given["offsets"] = torch.tensor([9, 24], dtype=torch.int32)
    plain = multiply(a, b, **given, activation="swiglu")
    codes, found = multiply(a, b, **given, activation="swiglu", quantize=True)
    assert (codes.dtype, codes.shape, found.shape[-1]) == (E4M3, plain.shape, 3)
    largest = torch.stack([part.abs().amax(-1) for part in plain.float().split(128, -1)], -1)
    torch.testing.assert_close(found, largest / 448, rtol=0.01, atol=0)
    torch.testing.assert_close(dequantised(codes, found, 1), plain.double(), rtol=0.075, atol=0.01)


def test_read_next_reaches_the_kernel_by_every_path(emulated):
    x, weight, ahead = randn(4, 16), randn(16, 16), randn(8, 32, requires_grad=True)
    codes, one = x.to(E4M3), torch.ones(())

    def gated(x):
        return tilewise.linear(x, weight, activation="geglu", read_next=ahead)

    assert not tilewise.linear(x, weight, read_next=ahead).requires_grad
    gated(x)
    assert not torch.compile(gated, fullgraph=True, backend="aot_eager")(x).requires_grad
    torch.ops.tilewise.linear.default(x, weight, None, None, None, False, ahead.detach())
    tilewise.linear(x.clone().requires_grad_(), weight, read_next=ahead)
    tilewise.scaled_matmul(codes, codes.T, one, one, read_next=ahead)
    assert [run.read_next for run in emulated] == [(ahead.data_ptr(), 512)] * 6

    # No hint goes past a view's memory, or outlasts its call.
    for view, size in ((ahead[1].expand(100, 32), 64), (ahead[1:3, :2], 68), (None, 0)):
        for activation in (None, "relu"):
            tilewise.linear(x, weight, activation=activation, read_next=view)
            assert emulated[-1].read_next == (ahead[1].data_ptr() if size else 0, size)


def test_a_quantised_weight_is_multiplied_or_read_next(emulated):
    x, weight = randn(4, 128), tilewise.quantize(randn(32, 128), "int4")
    exact = ACTIVATIONS["geglu"](x.double() @ weight.dequantize().double().T)

    def layer(x):
        return tilewise.linear(x, weight, activation="geglu", read_next=weight)

    for run in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        assert_close(run(x), exact)
    tilewise.linear(x, x, read_next=weight)
    assert [run.read_next for run in emulated] == [(weight.codes.data_ptr(), 32 * 64)] * 3
    with FlopCounterMode(display=False) as counter:
        layer(x)
    assert counter.get_total_flops() == 2 * 4 * 32 * 128


@pytest.mark.gpu
def test_read_next_changes_no_result_in_a_compiled_graph():
    x, first, second = (randn(*shape).cuda() for shape in ((8, 512), (1024, 512), (512, 512)))

    def layers(x, ahead=second):
        hidden = tilewise.linear(x, first, activation="swiglu", read_next=ahead)
        return tilewise.linear(hidden, second, read_next=None if ahead is None else first[1:, 3:])

    compiled = torch.compile(layers, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        assert torch.equal(compiled(x.normal_()), layers(x, None))


def test_fp8_may_start_anywhere(device):
    a, b, one = randn(8, 64, dtype=E4M3), randn(16, 32, dtype=E4M3).T, torch.ones(())
    for start in (0, 3, 16):
        part = a[:, start : start + 32]
        assert_close(tilewise.scaled_matmul(part, b, one, one), part.double() @ b.double())


def test_settings_reach_repeated_calls(emulated):
    a, b = randn(4, 16), randn(16, 8)
    tilewise.matmul(a, b)
    previous = tilewise.configure(batch_invariant=True, sms=100, compile="background")
    try:
        for _ in range(2):
            tilewise.matmul(a, b)
        with pytest.raises(ValueError, match="compile is 'later'"):
            tilewise.configure(compile="later")
    finally:
        tilewise.configure(**previous)
    tilewise.matmul(a, b)
    seen = [(run.batch_invariant, run.sms, run.compile) for run in emulated]
    assert seen == [(False, 0, "auto"), *[(True, 100, "background")] * 2, (False, 0, "auto")]


def by_offsets(a, b, *ends, dtype=torch.int32, **options):
    return tilewise.grouped_matmul(a, b, offsets=torch.tensor(ends, dtype=dtype), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: tilewise.matmul(a, a), r"shapes cannot be multiplied \(4x16 and 4x16\)"),
        (lambda a: tilewise.matmul(a, a.T.half()), "same dtype"),
        (lambda a: tilewise.matmul(a, a.T.to("meta")), "same device"),
        (lambda a: tilewise.matmul(a[0, 0], a), "at least 1D"),
        (lambda a: tilewise.matmul(a.expand(2, 4, 16), a.T.expand(3, 16, 4)), "must match"),
        (lambda a: tilewise.matmul(a.double(), a.T.double()), "are torch.float64; expected"),
        (lambda a: tilewise.matmul(a.to(E4M3), a.T.to(E4M3)), "see tilewise.scaled_matmul"),
        (lambda a: tilewise.matmul(a.to_sparse(), a.T), "expected a dense tensor"),
        (lambda a: tilewise.matmul(a, a.T, out=a.clone()), "the output is 4x16; expected 4x4"),
        (lambda a: tilewise.matmul(a.requires_grad_(), a.T, out=a[:, :4]), "differentiation"),
        (lambda a: tilewise.linear(a, a, a[0]), "the bias is 16; expected a vector of 4"),
        (lambda a: tilewise.linear(a, a, a[:, 0].float()), "the bias to have the same dtype"),
        (lambda a: tilewise.linear(a, a[None]), "the weight is 1x4x16; expected a matrix"),
        (lambda a: tilewise.linear(a, a, residual=a), "the residual is 4x16; expected 4x4"),
        (lambda a: tilewise.linear(a, a, activation="tanh"), "the activation is 'tanh'"),
        (lambda a: tilewise.linear(a, a, activation="swiglu"), "multiple of 8"),
        (
            lambda a: tilewise.scaled_matmul(a.to(E4M3), a.T.to(E4M3), scales(3, 1), scales()),
            "the scales are 3x1 and a scalar; for each matrix, expected 4x1 and 1x1 for blocks",
        ),
        (lambda a: tilewise.grouped_matmul(a, a.T[None], torch.zeros(4)), "expected torch.int32"),
        (lambda a: tilewise.grouped_matmul(a, a.T[None], torch.zeros(4).int()), "pad_groups"),
        (lambda a: by_offsets(a, a.T[None], 4, dtype=torch.int64), r"int32 of shape \(1,\)"),
        (lambda a: by_offsets(a, a.T[None], 2, 4), r"int32 of shape \(1,\)"),
        (lambda a: by_offsets(a[None], a.T[None], 4), r"with offsets, expected \(m, k\)"),
        (lambda a: by_offsets(a, a.T, 16, activation="relu"), "groups along k take neither"),
        (lambda a: by_offsets(a, a.T[None], 4, quantize=True), "quantize needs a gated"),
        (lambda a: tilewise.linear(a, a, read_next=a.to("meta")), "read_next is on the second"),
        (
            lambda a: tilewise.scaled_matmul(a.to(E4M3), a.T.to(E4M3), scales().half(), scales()),
            "the scales are torch.float16 and torch.float32; expected",
        ),
    ],
)
def test_refuses_as_torch_does(device, call, message):
    with pytest.raises(RuntimeError, match=message):
        call(randn(4, 16))


def test_refuses_what_is_not_a_cuda_tensor():
    a = randn(4, 4)
    for operand in (a, a.clone().requires_grad_()):
        with pytest.raises(RuntimeError, match="expected CUDA tensors, but they are on cpu"):
            tilewise.matmul(operand, a)
    with pytest.raises(TypeError, match=r"expected a torch\.Tensor, not list"):
        tilewise.matmul(a, [[1.0]])
    with pytest.raises(TypeError, match=r"expected a torch\.Tensor, not list"):
        tilewise.linear(a, a, read_next=[a])
    with pytest.raises(TypeError, match="either group_rows or offsets"):
        tilewise.grouped_matmul(a, a[None])
    assert tilewise.matmul(a.to("meta"), a[0].to("meta")).shape == (4,)
