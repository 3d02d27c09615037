"""Positive inputs show what a long sum loses, since the tensor cores' errors then add up."""

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tilewise import deep_gemm


def error_of(result, exact):
    return float(((result.double() - exact) / exact).abs().max())


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "wide"), [(torch.bfloat16, False), (torch.float16, False), (torch.bfloat16, True)]
)
@pytest.mark.parametrize(
    ("m", "n", "k"),
    [
        (64, 64, 2**22),
        (1, 1, 2**26),
        (5, 3, 999_999),
        (320, 256, 2**19),
        (2048, 2048, 2**17),
        (128, 128, 8192),
    ],
)
def test_a_long_sum_is_as_exact_as_pytorchs_or_as_its_own_rounding(m, n, k, dtype, wide):
    torch.manual_seed(k)
    a = torch.rand(m, k, device="cuda", dtype=dtype) / 32
    b = (torch.rand(n, k, device="cuda", dtype=dtype) / 32).T
    exact = a[:32].double() @ b[:, :32].double()
    if wide:
        ours = torch.empty(m, n, device="cuda")
        deep_gemm.bf16_gemm_nt(a, b.T, ours)
        theirs = torch.mm(a, b, out_dtype=torch.float32)
    else:
        ours, theirs = tilewise.matmul(a, b), a @ b
    ours, theirs = (error_of(result[:32, :32], exact) for result in (ours, theirs))
    print(f"{m}x{n}x{k} {dtype} {wide=}: {ours:.2e}, and PyTorch {theirs:.2e}")
    assert ours <= max(2 * theirs, torch.finfo(torch.float32 if wide else dtype).eps)
