"""These launch kernels: on a GPU, or in Triton's interpreter, where test_triton.py runs them."""

import importlib.util
import itertools
import os
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton", minversion="3.6")

from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import tilewise.triton
from tilewise.triton import _family, _matmul

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
pytestmark = [] if INTERPRETED else pytest.mark.gpu
needs_gpu = pytest.mark.skipif(INTERPRETED, reason="the interpreter has no such thing")


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    torch.manual_seed(1)
    if INTERPRETED:
        from triton.runtime import interpreter

        # It gives a scalar one axis, and NumPy 2.4 no longer makes a loop's bound of that.
        patch = interpreter._patch_lang_tensor

        def patch_further(tensor, scope):
            patch(tensor, scope)
            scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

        monkeypatch.setattr(interpreter, "_patch_lang_tensor", patch_further)


def random(*shape, dtype=torch.float16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def assert_near(result, expected, tolerance=1e-3):
    assert result.shape == expected.shape
    assert (result.double() - expected).norm() <= tolerance * expected.norm()


def assert_product(a, b):
    result = tilewise.triton.matmul(a, b)
    assert result.dtype == a.dtype
    assert_near(result, a.double() @ b.double(), 4e-3 if a.dtype == torch.bfloat16 else 1e-3)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((24, 40), (40, 56)),
        ((40,), (40, 24)),
        ((24, 40), (40,)),
        ((40,), (40,)),
        ((40,), (2, 40, 8)),
        ((2, 3, 8, 40), (40, 24)),
        ((2, 1, 8, 40), (3, 40, 24)),
        ((5, 1), (1, 3)),
        ((0, 8), (8, 8)),
        ((8, 0), (0, 8)),
        ((0, 8, 8), (1, 8, 8)),
    ],
)
def test_shapes_follow_torch(a, b):
    assert_product(random(*a), random(*b))


def test_views_are_read_in_place():
    a, b = random(48, 64), random(64, 64)
    views = [(a, b.T), (a.T[:, :40], b[:40]), (a[3:, 1:34], b[:33, 5:22]), (a[::2, ::2], b[::2])]
    views.append((a[:1].expand(9, 64), b[:, :1].expand(64, 16)))
    for left, right in views:
        assert_product(left, right)


def test_operands_that_do_not_match_are_refused():
    with pytest.raises(RuntimeError, match=r"\(2, 3\) and \(4, 5\) cannot be multiplied"):
        tilewise.triton.matmul(random(2, 3), random(4, 5))
    with pytest.raises(RuntimeError, match="float32; expected both bfloat16"):
        tilewise.triton.matmul(random(2, 2), random(2, 2).float())
    with pytest.raises(TypeError, match="b is a list"):
        tilewise.triton.matmul(random(2, 2), [1, 2])


def test_gradients_are_torchs():
    a, b = random(2, 8, 24).requires_grad_(), random(1, 24, 16).requires_grad_()
    slope = random(2, 8, 16)
    ours = torch.autograd.grad(tilewise.triton.matmul(a, b), (a, b), slope)
    theirs = torch.autograd.grad(a.double() @ b.double(), (a, b), slope.double())
    for one, other in zip(ours, theirs, strict=True):
        assert_near(one, other.double(), 2e-3)


def test_a_negated_view_keeps_its_sign():
    assert_product(random(8, 16)._neg_view(), random(16, 8))


def test_tangents_tracers_and_modes_see_the_product():
    a, b, tangent = random(8, 16), random(16, 8), random(8, 16)
    expected = tangent.double() @ b.double()
    with forward_ad.dual_level():
        result = tilewise.triton.matmul(forward_ad.make_dual(a, tangent), b)
        assert_near(forward_ad.unpack_dual(result).tangent, expected)
    traced = make_fx(tilewise.triton.matmul, pre_dispatch=True)(a, b)
    assert_near(traced(tangent, b), expected)
    with FlopCounterMode(display=False) as counter:
        tilewise.triton.matmul(a, b)
    assert counter.get_total_flops() == 2 * 8 * 8 * 16


def forced(a, b, split_k, stream_k):
    """A product of a packed `a` and a transposed `b`, in tiles of 16 × 32 × 16."""
    (batch, m, k), n = a.shape, b.shape[2]
    gemm = _family.packed(m, n, k, batch=batch, dtype="f16", out_dtype="f16")
    launch = _family.launch_of(gemm, _family.Candidate(16, 32, 16, 2, 3, 2, split_k, stream_k))
    assert launch.streams > launch.shared_tiles > 0
    return _matmul._product(a, b, launch)


@pytest.mark.parametrize(("split_k", "stream_k"), [(3, 0), (16, 0), (1, 1)])
def test_tiles_that_share_k_add_up(split_k, stream_k):
    a, b = random(2, 19, 168), random(2, 40, 168).mT
    assert_near(forced(a, b, split_k, stream_k), a.double() @ b.double())


@needs_gpu
@pytest.mark.parametrize(("split_k", "stream_k"), [(8, 0), (1, 1)])
def test_shared_tiles_give_the_same_bits_on_any_stream_and_in_graphs(split_k, stream_k):
    a, b = random(1, 200, 4096), random(1, 520, 4096).mT
    first = forced(a, b, split_k, stream_k)
    assert_near(first, a.double() @ b.double())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = forced(a, b, split_k, stream_k)
    results = []
    for stream in itertools.islice(itertools.cycle([torch.cuda.Stream() for _ in range(3)]), 60):
        graph.replay()
        with torch.cuda.stream(stream):
            results.append(forced(a, b, split_k, stream_k))
    torch.cuda.synchronize()
    assert all(torch.equal(result, first) for result in [*results, replayed])


@needs_gpu
@pytest.mark.parametrize(("m", "n", "k"), [(1, 256, 7168), (520, 4096, 4096), (2056, 2056, 2056)])
def test_real_sizes(m, n, k):
    assert_product(random(m, k, dtype=torch.bfloat16), random(n, k, dtype=torch.bfloat16).T)


@needs_gpu
def test_offsets_past_32_bits():
    a, b = random(1 << 16, 16), random(16, (1 << 15) + 128)
    assert_near(tilewise.triton.matmul(a, b)[-64:], a[-64:].double() @ b.double())


def test_the_example_runs_its_pick_and_times_nothing(monkeypatch):
    monkeypatch.setattr(triton.runtime.Autotuner, "_bench", None)
    path = Path(__file__).parents[2] / "examples" / "triton_linear.py"
    specification = importlib.util.spec_from_file_location("triton_linear", path)
    example = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(example)
    x, w = random(20, 48), random(48, 80)
    assert_near(example.linear_relu(x, w), (x.double() @ w.double()).relu())
    assert list(example.picked.cache.values()) == [example.picked.best_config]
