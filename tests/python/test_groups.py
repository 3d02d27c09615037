"""`grouped_matmul` and its gradients, on the emulator and on a GPU."""

import random

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tensors import E4M3, assert_close, randn, random_view, scales, seeds

from tilewise._torch import launch


def grouped_case(kind):
    """The shape of a, the keyword arguments, which rows are real, and their groups."""
    counts = torch.tensor([5, 0, 40, 32], dtype=torch.int32)
    if kind == "masked":
        real = torch.arange(48) < counts[:, None]
        return (4, 48), {"group_rows": counts, "expected_m": 20}, real, real.nonzero()[:, 0]
    if kind == "unpadded":
        groups = torch.arange(4).repeat_interleave(counts)
        return (90,), {"offsets": counts.cumsum(0).int()}, torch.arange(90) < 77, groups
    first_rows, group_rows = tilewise.pad_groups(counts, 32)
    assert first_rows == [0, 32, 32, 96]
    group_rows = group_rows.to(counts.device)
    group_rows[[1, 32, 40, 41, 127]] = -1  # Dropped tokens.
    real = group_rows >= 0
    return (128,), {"group_rows": group_rows, "alignment": 32}, real, group_rows[real]


@pytest.mark.parametrize("kind", ["contiguous", "masked", "unpadded"])
def test_groups_and_their_gradients(device, kind):
    rows, arguments, real, groups = grouped_case(kind)
    a = randn(*rows, 64).where(real[..., None], torch.nan).requires_grad_()
    b = randn(4, 24, 64).mT.requires_grad_()
    doubles = [x.detach().double().requires_grad_() for x in (a, b)]
    exact = (doubles[0][real][:, None] @ doubles[1][groups])[:, 0]
    result = tilewise.grouped_matmul(a, b, **arguments)
    assert_close(result[real], exact)
    assert kind != "contiguous" or not result[~real].any()
    grad = randn(*rows, 24).where(real[..., None], torch.nan)
    result.backward(grad)
    exact.backward(grad[real].double())
    defined = real if kind == "unpadded" else ...
    assert_close(a.grad[defined], doubles[0].grad[defined])
    assert_close(b.grad, doubles[1].grad)


def test_offsets_take_any_views(device):
    for seed in seeds(device, 60):
        rng = random.Random(seed)
        m, n, k = (rng.choice([0, 1, 24, 70, 70]) for _ in range(3))
        is_along_k = rng.random() < 0.5
        total = k if is_along_k else m
        ends = [*sorted(rng.randint(0, total) for _ in range(2)), total]
        runs = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
        a, b = random_view(rng, (m, k)), random_view(rng, (k, n) if is_along_k else (3, k, n))
        if is_along_k:
            exact = torch.stack([a.double()[:, run] @ b.double()[run] for run in runs])
        else:
            exact = torch.cat([a.double()[run] @ b[i].double() for i, run in enumerate(runs)])
        offsets = torch.tensor(ends, dtype=torch.int32).repeat_interleave(2)[::2]
        assert_close(tilewise.grouped_matmul(a, b, offsets=offsets), exact)


@pytest.mark.parametrize("kind", ["contiguous", "unpadded"])
def test_gradients_of_groups_in_tf32(device, kind):
    rows, arguments, real, groups = grouped_case(kind)
    a, b = torch.randn(*rows, 64), torch.randn(4, 64, 24, requires_grad=True)
    grad, exact = torch.randn(*rows, 24), torch.zeros(4, 64, 24, dtype=torch.float64)
    exact.index_add_(0, groups, a[real].double()[:, :, None] * grad[real][:, None])
    torch.set_float32_matmul_precision("high")
    try:
        tilewise.grouped_matmul(a, b, **arguments).backward(grad)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_close(b.grad, exact, torch.float32, 1e-4)


def test_each_gradient_of_unpadded_groups_is_one_launch_on_the_same_memory(emulated):
    a, b = randn(40, 32, requires_grad=True), randn(2, 16, 32, requires_grad=True)
    result = tilewise.grouped_matmul(a, b.mT, offsets=torch.tensor([7, 40], dtype=torch.int32))
    (a_grad, b_grad) = torch.autograd.grad(result, (a, b), randn(40, 16))
    assert [run.grouping for run in emulated] == ["unpadded", "unpadded", "along_k"]
    assert not any(plan.copies for plan in launch._plans.values())
    # Autograd would copy a parameter's gradient if it lay otherwise.
    assert (a_grad.stride(), b_grad.stride()) == (a.stride(), b.stride())


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["contiguous", "masked", "unpadded"])
def test_a_graph_of_groups_and_their_gradients_follows_new_groups(kind):
    def step():
        result = tilewise.grouped_matmul(a, b, **arguments)
        return torch.autograd.grad(result, (a, b), grad)[1]

    with torch.device("cuda"), torch.cuda.stream(stream := torch.cuda.Stream()):
        rows, arguments, _, _ = grouped_case(kind)
        a, b = randn(*rows, 64, requires_grad=True), randn(4, 24, 64).mT.requires_grad_()
        grad, layout = randn(*rows, 24), next(iter(arguments.values()))
        before = step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            captured = step()
        layout.copy_(layout // 2)
        graph.replay()
        assert torch.equal(captured, step()) and not torch.equal(captured, before)


@pytest.mark.parametrize("kind", ["contiguous", "masked", "unpadded"])
def test_groups_with_row_scales(device, kind):
    rows, arguments, real, groups = grouped_case(kind)
    a, b = randn(*rows, 64, dtype=E4M3), randn(4, 32, 64, dtype=E4M3).mT
    a_scales, b_scales = scales(*rows, 1), scales(4, 1, 32)
    result = tilewise.grouped_matmul(a, b, a_scales=a_scales, b_scales=b_scales, **arguments)
    exact = (a.double() * a_scales)[real][:, None] @ (b.double() * b_scales)[groups]
    assert_close(result[real], exact[:, 0])
