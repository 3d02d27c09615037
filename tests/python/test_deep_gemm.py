import pytest

torch = pytest.importorskip("torch")

from tensors import assert_close, dequantised, randn

import tilewise
import tilewise.deep_gemm as deep_gemm

N, K = 272, 384


@pytest.fixture(autouse=True)
def default_settings():
    yield
    deep_gemm.set_compile_mode(0)
    deep_gemm.set_num_sms(0)
    deep_gemm.set_block_size_multiple_of(1)
    deep_gemm.set_mk_alignment_for_contiguous_layout(128)


def operand(kind, shape, block_rows, depth=128):
    """As DeepGEMM takes it, and its exact value."""
    x = randn(*shape) * (torch.arange(K) // 128 + 1) * (torch.arange(shape[-2])[:, None] // 50 + 1)
    if kind == "bf16":
        return x, x.double()
    cast = deep_gemm.per_token_cast_to_fp8 if block_rows == 1 else deep_gemm.per_block_cast_to_fp8
    values, scales = cast(x, gran_k=depth)
    exact = dequantised(values, scales, block_rows, depth)
    assert_close(exact, x, torch.float64, 0.07)
    return (values, scales), exact


def transposed(x):
    return tuple(part.mT for part in x) if isinstance(x, tuple) else x.mT.contiguous()


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
@pytest.mark.parametrize("letters", ["nt", "nn", "tn", "tt"])
def test_dense(device, kind, letters):
    for _ in range(2):
        (a, exact_a), (b, exact_b) = operand(kind, (40, K), 1), operand(kind, (N, K), 128)
        a = transposed(a) if letters[0] == "t" else a
        b = transposed(b) if letters[1] == "n" else b
        whole = torch.zeros(40, N + 16, dtype=torch.bfloat16)
        getattr(deep_gemm, f"{kind}_gemm_{letters}")(a, b, whole[:, :N])
        assert_close(whole[:, :N], exact_a @ exact_b.T)
        assert not whole[:, N:].any()


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
def test_accumulates_in_float32(device, kind):
    (a, exact_a), (b, exact_b) = operand(kind, (40, K), 1), operand(kind, (N, K), 128)
    gemm = getattr(deep_gemm, f"{kind}_gemm_nt")
    c, d = 500 * torch.randn(40, N), torch.empty(40, N)
    gemm(a, b, d, c, compiled_dims="mn")
    gemm(a, b, d, c=d, alpha=0.5)
    assert_close(d, c + 1.5 * exact_a @ exact_b.T, torch.float32, 0.002)


@pytest.mark.parametrize(
    ("rows", "depth", "recipes"),
    [
        (1, 128, {"recipe": (1, 1, 128)}),
        (1, 128, {"recipe_a": [1, 128], "recipe_b": [1, 128]}),
        (1, 32, {"recipe_a": (1, 32), "recipe_b": (1, 32)}),
        (32, 32, {"recipe": (1, 32, 32)}),
    ],
)
def test_other_recipes(device, rows, depth, recipes):
    a, exact_a = operand("fp8", (40, K), 1, depth)
    b, exact_b = operand("fp8", (N, K), rows, depth)
    d = 500 * torch.randn(40, N)
    exact = d + exact_a @ exact_b.T
    deep_gemm.fp8_gemm_nt(a, b, d, c=d, **recipes)
    assert_close(d, exact, torch.float32, 0.002)
    with pytest.raises(RuntimeError, match="expected 40x3 and 3x3 for blocks"):
        deep_gemm.fp8_gemm_nt(a, b, d)


KS = [256, 0, 128]


def along_k(name, rows):
    """An operand as that function takes it, and the exact (k, rows) of each group."""
    x = randn(K, rows) * (torch.arange(K)[:, None] // 128 + 1) * (torch.arange(rows) % 3 + 1)
    if "bf16" in name:
        return x, x.double().split(KS)
    values, scales = deep_gemm.per_channel_cast_to_fp8(x)
    exact = dequantised(values.T, scales.T, 1).T.split(KS)
    if "_tn" in name:
        return (values, scales), exact
    return (torch.cat([part.T.flatten() for part in values.split(KS)]), scales.T), exact


@pytest.mark.parametrize("name", ["bf16_gemm_tn", "fp8_gemm_nt", "fp8_gemm_tn"])
def test_groups_along_k(device, name):
    gemm = getattr(deep_gemm, f"k_grouped_{name}_contiguous")
    (a, lefts), (b, rights) = along_k(name, 40), along_k(name, N)
    exact = torch.stack([left.T @ right for left, right in zip(lefts, rights, strict=True)])
    c, d = 500 * torch.randn(3, 40, N), torch.full((3, 40, N), torch.nan)
    layout = torch.tensor(KS, dtype=torch.int32)
    gemm(a, b, d, KS, layout, c)
    gemm(a, b, d, ks_cpu=KS, grouped_layout=layout, c=d)
    assert_close(d, c + 2 * exact, torch.float32, 0.002)
    if device == "cpu":
        torch.compile(gemm, fullgraph=True, backend="aot_eager")(a, b, d, KS, ks_tensor=layout)
        assert_close(d, exact, torch.float32, 0.002)


@pytest.mark.parametrize("name", ["bf16_gemm_tn", "fp8_gemm_nt", "fp8_gemm_tn"])
def test_groups_along_k_are_checked_before_any_is_written(emulated, name):
    gemm = getattr(deep_gemm, f"k_grouped_{name}_contiguous")
    (a, _), (b, _), d = along_k(name, 8), along_k(name, 16), torch.zeros(3, 8, 16)
    layout = torch.tensor(KS, dtype=torch.int32)
    for reason, arguments in {
        "the shape of a is": (a, b, d, [256, 0, 256], layout),
        "the shape of b is": (a, a, d, KS, layout),
        "the shape of c is": (a, b, d, KS, layout, d[:2]),
        "a size for each group": (a, b, d, [256, 128], layout),
        "the same dtype": (a, b, d, KS, layout, d.half()),
    }.items():
        with pytest.raises(tilewise.InputError, match=reason):
            gemm(*arguments)
    with pytest.raises(NotImplementedError, match="use_psum_layout"):
        gemm(a, b, d, KS, layout, use_psum_layout=True)
    assert not emulated


def test_numbers_given_as_tensors_are_read_at_each_call(emulated):
    a, d, alpha, sms = randn(8, 16), randn(8, 8), torch.ones(()), torch.tensor(100)
    deep_gemm.set_num_sms(sms)
    for value in (2, 3):
        sms.fill_(value)
        deep_gemm.bf16_gemm_nt(a, a, d, alpha=alpha.fill_(value))
        assert_close(d, value * a.double() @ a.double().T)
    assert deep_gemm.get_num_sms() == 100


def test_takes_scales_laid_out_for_tma(device):
    ((a, scales), exact_a), (b, exact_b) = operand("fp8", (37, K), 1), operand("fp8", (N, K), 128)
    aligned = deep_gemm.get_mn_major_tma_aligned_tensor(scales)
    assert aligned.stride() == (1, 40)
    assert deep_gemm.get_mn_major_tma_aligned_tensor(aligned) is aligned
    d = randn(37, N)
    deep_gemm.fp8_gemm_nt((a, aligned), b, d, recipe=(1, 128, 128), disable_ue8m0_cast=True)
    assert_close(d, exact_a @ exact_b.T)


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
def test_contiguous_groups(device, kind):
    deep_gemm.set_mk_alignment_for_contiguous_layout(64)
    layout = torch.tensor([0] * 70 + [-1] * 58 + [2] * 64 + [3] * 1 + [-1] * 127, dtype=torch.int32)
    ends = torch.tensor([70, 128, 192, 193], dtype=torch.int32)
    (a, exact_a), (b, exact_b) = operand(kind, (320, K), 1), operand(kind, (4, N, K), 128)
    exact = (exact_a @ exact_b.mT)[layout, torch.arange(320)]
    nt, nn = (getattr(deep_gemm, f"m_grouped_{kind}_gemm_{x}_contiguous") for x in ("nt", "nn"))
    for call in (
        lambda d: nt(a, b, d, layout),
        lambda d: nt(a, b, d, m_indices=layout),
        lambda d: nt(a, b, d, ends, use_psum_layout=True),
        lambda d: nn(a, transposed(b), d, grouped_layout=layout),
    ):
        call(d := randn(320, N))
        assert_close(d, exact * (layout >= 0)[:, None])


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
def test_masked_groups(device, kind):
    (a, exact_a), (b, exact_b) = operand(kind, (3, 70, K), 1), operand(kind, (3, N, K), 128)
    if kind == "fp8":
        a = a[0], deep_gemm.get_mn_major_tma_aligned_tensor(a[1])
    for counts, expected_m in (([70, 0, 9], 30), ([1, 66, 2], 30), ([5, 5, 5], 100)):
        counts, d = torch.tensor(counts, dtype=torch.int32), randn(3, 70, N)
        getattr(deep_gemm, f"m_grouped_{kind}_gemm_nt_masked")(a, b, d, counts, expected_m)
        real = torch.arange(70) < counts[:, None]
        assert_close(d[real], (exact_a @ exact_b.mT)[real])


def test_settings_reach_the_selector(emulated):
    a, d = randn(8, 16), randn(8, 8)
    deep_gemm.set_block_size_multiple_of(64)
    deep_gemm.bf16_gemm_nt(a, a, d)
    deep_gemm.set_block_size_multiple_of((128, 32))
    deep_gemm.set_num_sms(100)
    deep_gemm.bf16_gemm_nt(a, a, d)
    seen = [(run.block_multiple_m, run.block_multiple_n, run.sms) for run in emulated]
    assert seen == [(64, 64, 0), (128, 32, 100)]
    with pytest.raises(ValueError, match="multiple of 8"):
        deep_gemm.set_mk_alignment_for_contiguous_layout(12)
    assert deep_gemm.get_mk_alignment_for_contiguous_layout() == 128
    assert deep_gemm.get_block_size_multiple_of() == (128, 32)
    assert deep_gemm.get_num_sms() == 100


def test_setting_the_current_count_of_sms_keeps_the_package_s_limit(emulated):
    previous = tilewise.configure(sms=100)
    try:
        deep_gemm.set_num_sms(deep_gemm.get_num_sms())
        deep_gemm.bf16_gemm_nt(randn(8, 16), randn(8, 16), randn(8, 8))
    finally:
        tilewise.configure(**previous)
    assert [run.sms for run in emulated] == [100]


@pytest.mark.gpu
def test_runs_within_its_settings():
    assert deep_gemm.get_num_sms() == torch.cuda.get_device_properties(0).multi_processor_count
    deep_gemm.set_num_sms(10)
    deep_gemm.set_block_size_multiple_of((128, 64))
    a, d = randn(1000, 256).cuda(), randn(1000, 1000).cuda()
    deep_gemm.bf16_gemm_nt(a, a, d)
    assert_close(d, a.double() @ a.double().T)


def test_compiles_whole(emulated):
    (a, exact_a), (b, exact_b) = operand("fp8", (3, 8, K), 1), operand("fp8", (3, N, K), 128)

    def function(a, b, d, counts, expected_m):
        deep_gemm.m_grouped_fp8_gemm_nt_masked(a, b, d, counts, expected_m)
        deep_gemm.fp8_gemm_nt((a[0][0], a[1][0]), (b[0][0], b[1][0]), d[0], c=d[0])

    d, counts = randn(3, 8, N), torch.full((3,), 8, dtype=torch.int32)
    torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")(a, b, d, counts, 4)
    assert_close(d, exact_a @ exact_b.mT * torch.tensor([2, 1, 1])[:, None, None])


def test_refuses_what_it_does_not_cover(emulated):
    (a, _), (b, _), d = operand("fp8", (8, K), 1), operand("fp8", (N, K), 128), randn(8, N)
    with pytest.raises(NotImplementedError, match=r"\(128, 128, 128\)"):
        deep_gemm.fp8_gemm_nt(a, b, d, recipe=(128, 128, 128))
    with pytest.raises(RuntimeError, match="expected 8x3 and 3x3 for blocks"):
        deep_gemm.fp8_gemm_nt(a, (b[0], b[1][:1]), d)
    with pytest.raises(TypeError, match="pairs"):
        deep_gemm.fp8_gemm_nt(a[0], b[0], d)
    with pytest.raises(RuntimeError, match=r"expected torch\.bfloat16"):
        deep_gemm.bf16_gemm_nt(a[0].half(), b[0].half(), d)
    with pytest.raises(RuntimeError, match="expected 2 and 3"):
        deep_gemm.m_grouped_fp8_gemm_nt_contiguous(a, b, d, torch.zeros(8).int())


def test_refuses_what_needs_other_kernels_before_writing_anything(emulated):
    (a, _), (b, _), d = operand("fp8", (8, K), 1), operand("fp8", (N, K), 128), randn(8, N)
    gemm = deep_gemm.fp8_fp4_gemm_nt
    for reason, call in {
        "FP4": lambda: gemm(a, (b[0].view(torch.int8), b[1]), d),
        "packed UE8M0": lambda: gemm((a[0], a[1].int()), b, d),
        "result in FP8": lambda: gemm(a, b, a),
        "epilogue": lambda: gemm(a, b, d, epilogue=object()),
        "signal": lambda: gemm(a, b, d, signal=d),
        r"\(1, 32\)": lambda: gemm(a, b, d, recipe_a=(1, 128), recipe_b=(1, 32)),
        "'nk'": lambda: gemm(a, b, d, None, None, "nk"),
        "dependent launch": lambda: deep_gemm.set_pdl(False),
    }.items():
        with pytest.raises(NotImplementedError, match=reason):
            call()
    with pytest.raises(TypeError, match="'alfa'"):
        gemm(a, b, d, alfa=2)
    assert not emulated
    gemm(a, b, d, epilogue=None)
    assert len(emulated) == 1


def test_deterministic_algorithms_are_batch_invariant(emulated):
    a, d = randn(8, 16), randn(8, 8)
    for enabled in (True, False):
        deep_gemm.use_deterministic_algorithms(enabled)
        assert deep_gemm.get_deterministic_algorithms() is enabled
        deep_gemm.bf16_gemm_nt(a, a, d)
    assert [run.batch_invariant for run in emulated] == [True, False]


def test_compile_mode_writes_nothing(device):
    (a, exact_a), (b, exact_b) = operand("fp8", (256, K), 1), operand("fp8", (2, N, K), 128)
    d, layout = torch.zeros(256, N, dtype=torch.bfloat16), torch.ones(256, dtype=torch.int32)
    deep_gemm.set_compile_mode(1)
    deep_gemm.m_grouped_fp8_fp4_gemm_nt_contiguous(a, b, d, layout)
    assert deep_gemm.get_compile_mode() == 1 and not d.any()
    deep_gemm.set_compile_mode(0)
    deep_gemm.m_grouped_fp8_fp4_gemm_nt_contiguous(a, b, d, layout)
    assert_close(d, exact_a @ exact_b[1].T)


def test_compile_mode_readies_many_sizes_at_once(emulated):
    a, b, d = randn(100, 16), randn(8, 16), randn(100, 8)
    deep_gemm.set_compile_mode(1)
    for m in range(101):
        deep_gemm.bf16_gemm_nt(a[:m], b, d[:m])
    assert [run.warmed for run in emulated] == [("m", 2**power) for power in range(8)]
