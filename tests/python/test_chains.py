"""The kernels that a decoding step's GEMMs get, on operands whose products are exact."""

import random

import pytest

torch = pytest.importorskip("torch")

import tilewise

pytestmark = pytest.mark.gpu


def integers(rows, columns, dtype, padding=0):
    """Small ones, with NaN around them."""
    memory = torch.full((rows + 2, columns + padding), torch.nan, dtype=dtype, device="cuda")
    return memory[1:-1, :columns].copy_(torch.randint(-2, 3, (rows, columns), device="cuda"))


def exactly_packed(weight):
    """Each group's largest value makes its scale 1."""
    weight = weight.clone()
    weight[:, ::128] = -8
    return tilewise.quantize(weight, "int4")


def random_case(rng, dtype, is_packed):
    m = rng.choice([1, rng.randint(1, 32)])
    n = 8 * round(2 ** rng.uniform(0, 11.5))
    k = (128 if is_packed else 8) * round(2 ** rng.uniform(0, 6 if is_packed else 10))
    weight = integers(n, k, dtype, rng.choice([0, 8]))
    added = rng.choice(
        [{}, {"residual": integers(m, n, dtype)}]
        + [{"bias": integers(1, n, dtype)[0]}] * (not is_packed)
    )
    x = integers(m, k, dtype, rng.choice([0, 64]))
    return x, exactly_packed(weight) if is_packed else weight, added


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_any_sizes_are_exact(dtype, is_packed):
    rng = random.Random(0)
    torch.manual_seed(0)
    for _ in range(300):
        x, weight, added = random_case(rng, dtype, is_packed)
        plain = weight.dequantize(torch.float32) if is_packed else weight
        exact = x.double() @ plain.double().T + sum(each.double() for each in added.values())
        torch.cuda.synchronize()
        result = tilewise.linear(x, weight, **added, constant_weight=True, read_next=weight)
        assert torch.equal(result, exact.to(dtype)), (x.shape, weight.shape, list(added))


def test_without_compiling_a_chain_takes_the_kernel_that_there_is(request):
    x, weight = integers(4, 1024, torch.bfloat16), integers(1024, 1024, torch.bfloat16)
    weight = tilewise.quantize(weight, "int8", 32)
    alone = tilewise.linear(x, weight, activation="relu")
    torch.cuda.synchronize()
    before = tilewise.configure(compile="never")
    request.addfinalizer(lambda: tilewise.configure(**before))
    chained = tilewise.linear(x, weight, activation="relu", constant_weight=True, read_next=weight)
    assert torch.equal(chained, alone)
