import random

import pytest

import tilewise

torch = pytest.importorskip("torch")
F = torch.nn.functional


def rows_among_nans(rng, shape, dtype):
    whole = torch.full((*shape[:-1], shape[-1] + rng.choice([0, 8, 3])), torch.nan, dtype=dtype)
    return whole[..., : shape[-1]].normal_(rng.choice([0, 20]), 1)


def test_norms_are_exact_but_for_one_rounding(device):
    rng = random.Random(0)
    for _ in range(400 if device == "cuda" else 40):
        dtype = rng.choice([torch.bfloat16, torch.float16])
        width = rng.choice([8, 8, 8, 1]) * round(2200 ** rng.random())
        shape = (*rng.choice([(), (1,), (3, 7), (300 if device == "cuda" else 2,)]), width)
        x, residual = (rows_among_nans(rng, shape, dtype) for _ in range(2))
        weight, bias = (rng.choice([None, torch.randn(width, dtype=dtype)]) for _ in range(2))
        residual = rng.choice([None, residual])
        total = x if residual is None else x + residual
        if rng.random() < 0.5:
            offset = rng.choice([0.0, 1.0])
            got = tilewise.rms_norm(x, weight, eps=0.1, residual=residual, weight_offset=offset)
            wanted = F.rms_norm(
                total.double(), [width], None if weight is None else weight.double() + offset, 0.1
            )
        else:
            got = tilewise.layer_norm(x, weight, bias, eps=0.1, residual=residual)
            wanted = F.layer_norm(
                total.double(),
                [width],
                *(t if t is None else t.double() for t in (weight, bias)),
                0.1,
            )
        if residual is not None:
            got, got_total = got
            assert torch.equal(got_total, total)
        assert got.dtype == dtype and got.is_contiguous()
        torch.testing.assert_close(
            got.double(), wanted, rtol=0.51 * torch.finfo(dtype).eps, atol=1e-4
        )


@pytest.mark.gpu
def test_kernels_take_the_usual_calls(monkeypatch):
    monkeypatch.setattr("tilewise._torch.norms.reference", None)
    with torch.device("cuda"):
        x = torch.randn(2, 5, 12, 64, dtype=torch.bfloat16)
        for view in x, x[:, :, :8], x.mT[..., :8], x[0, 0, 0]:
            assert tilewise.layer_norm(view).shape == view.shape
        assert torch.equal(tilewise.rms_norm(x, x[0, 0, 0], residual=x)[1], x + x)


def test_they_have_gradients():
    x, residual, weight, bias = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 5), (2, 5), 5, 5)
    )
    assert torch.autograd.gradcheck(
        lambda x, w, b, r: tilewise.layer_norm(x, w, b, residual=r),
        (x, weight, bias, residual),
        check_forward_ad=True,
    )
    assert torch.autograd.gradcheck(tilewise.rms_norm, (x, weight))


def test_they_compile_whole(device):
    def both(x, weight):
        y, total = tilewise.rms_norm(x, weight, residual=x)
        return tilewise.layer_norm(y.T, bias=weight), total

    inputs = torch.randn(64, 64, dtype=torch.bfloat16), torch.randn(64, dtype=torch.bfloat16)
    compiled = torch.compile(
        both, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    torch.testing.assert_close(compiled(*inputs), both(*inputs))


def test_a_bad_call_says_what_is_wrong(device):
    x = torch.zeros(2, 8, dtype=torch.bfloat16)
    with pytest.raises(tilewise.InputError, match=r"weight has the shape \[2, 8\]; expected \[8\]"):
        tilewise.rms_norm(x, x)
    with pytest.raises(tilewise.InputError, match=r"layer_norm: residual is torch\.float16"):
        tilewise.layer_norm(x, residual=x.half())
    with pytest.raises(tilewise.InputError, match="expected rows of floats"):
        tilewise.rms_norm(x.int())
    assert tilewise.rms_norm(x[:0]).shape == (0, 8)
