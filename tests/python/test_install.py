"""Our kernels behind PyTorch's own operators. The emulator puts them behind the CPU's."""

import copy
import random
import threading
import weakref

import pytest

import tilewise

torch = pytest.importorskip("torch", minversion="2.7")

from tensors import assert_close, randn, random_view, small_model

aten = torch.ops.aten


@pytest.fixture
def installed(device):
    with tilewise.install() as installation:
        yield installation


def mostly_plain(rng, shape):
    return random_view(rng, shape) if rng.random() < 0.4 else randn(*shape)


def random_call(rng):
    """An operator's name, its tensors, its factors, and the result's shape."""
    m, n, k, count = (rng.choice([0, *[1, 3, 8, 24] * 6]) for _ in range(4))
    batch = (count,) * rng.randint(0, 1)
    shape = (*batch, m, n)
    tensors = [mostly_plain(rng, (*batch, m, k)), mostly_plain(rng, (*batch, k, n))]
    if rng.random() < 0.3:
        return "bmm" if batch else "mm", tensors, {}, shape
    added = [size if rng.random() < 0.8 else 1 for size in shape][rng.choice([0, 0, -1, -2, 3]) :]
    factors = {"alpha": rng.choice([1, 1, -2, 0.5]), "beta": rng.choice([1, 1, 1.0, 0, -2, 0.5])}
    return "baddbmm" if batch else "addmm", [mostly_plain(rng, added), *tensors], factors, shape


def test_every_form_gives_what_torch_gives(installed, device):
    count = 1500 if device == "cpu" else 150
    for seed in range(count):
        rng = random.Random(seed)
        name, tensors, factors, shape = random_call(rng)
        exact = getattr(torch, name)(*(x.double() for x in tensors), **factors)
        out = mostly_plain(rng, shape)
        form = rng.choice(["new", "out", "in place"]) if 0 not in out.stride() else "new"
        # Through torch.ops, and with no autograd above it, a kernel gets its arguments boxed.
        space = rng.choice([torch, aten])
        with torch._C._AutoDispatchBelowADInplaceOrView():
            if form == "in place" and factors:
                out.copy_(tensors[0])
                method = getattr(torch.Tensor if space is torch else aten, f"{name}_")
                assert method(out, *tensors[1:], **factors) is out
            elif form == "out":
                assert getattr(space, name)(*tensors, **factors, out=out) is out
            else:
                out = getattr(space, name)(*tensors, **factors)
        assert_close(out, exact, tolerance=0.03)
    assert installed.served > count // 3


def test_a_training_step_is_served_whole(device):
    stock, x = small_model(torch.float32), randn(2, 5, 32).float().requires_grad_()
    model = copy.deepcopy(stock)

    def step(model):
        with torch.autocast(device, torch.bfloat16):
            hidden = model(x)
            result = torch.einsum("bik,bjk->bij", hidden, hidden)
        result.float().square().sum().backward()

    with tilewise.install() as installed:
        step(model)
    step(stock)
    assert installed.served == 9
    for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, torch.float32, 0.05)


def test_compiled_code_and_other_threads_are_served(installed, device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    model, x = small_model().requires_grad_(False), randn(8, 32)
    compiled, results = torch.compile(model, backend=backend), []
    results.append(compiled(x))
    before = installed.served
    results.append(compiled(x))
    thread = threading.Thread(target=lambda: results.append(model(x)))
    thread.start()
    thread.join()
    assert installed.served - before == 4
    assert_close(results[1], results[2], tolerance=0.03)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64])
def test_other_types_keep_their_bits(device, dtype):
    a, alpha = torch.randn(40, 40, dtype=dtype), 2j if dtype.is_complex else 2

    @torch.inference_mode()
    def results():
        return [a @ a, aten.addmm(a, a, a, alpha=alpha), aten.bmm(a[None], a[None])[0]]

    with tilewise.install() as installed:
        ours = results()
    assert (installed.served, installed.left) == (0, 3)
    assert all(map(torch.equal, ours, results()))


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a @ a,
        lambda a: torch.mm(a, a.T.half()),
        lambda a: torch.mm(a[None], a.T),
        lambda a: torch.bmm(a, a.T),
        lambda a: torch.bmm(a[None], a.T.expand(2, 16, 8)),
        lambda a: torch.addmm(a, a, a.T),
        lambda a: torch.addmm(a[None, :, :8], a, a.T),
        lambda a: a[0, :8].clone().addmm_(a, a.T),
        lambda a: torch.mm(a, a.T, out=a.new_empty(8, 8).half()),
        lambda a: aten.mm(a, a),
    ],
)
def test_errors_are_torch_s_own(device, call):
    a = randn(8, 16)
    with tilewise.install(), pytest.raises(RuntimeError) as ours, torch.inference_mode():
        call(a)
    with pytest.raises(RuntimeError) as theirs, torch.inference_mode():
        call(a)
    messages = [str(raised.value).partition("\n")[0] for raised in (ours, theirs)]
    assert messages[0] == messages[1]


def test_a_factor_of_zero_hides_nan(installed):
    a = randn(8, 8)
    spoilt = torch.full_like(a, torch.nan)
    assert_close(torch.addmm(spoilt, a, a, beta=0), a.double() @ a.double())
    assert installed.served == 1
    torch.addmm(a, spoilt, spoilt, alpha=0)
    assert installed.served == 1


def test_an_output_that_is_empty_or_overlaps_is_left_to_torch(installed):
    a = randn(8, 8)
    assert torch.mm(a, a, out=a.new_empty(0)).shape == (8, 8)
    torch.mm(a, a, out=a)
    assert (installed.served, installed.left) == (0, 2)


def test_boxed_calls_let_go_of_their_tensors(installed):
    with torch.inference_mode():
        tensors = [randn(8, 8) for _ in range(4)]
        tensors += [aten.addmm(*tensors[:3]), torch.mm(*tensors[:2])]
        aten.addmm.out(*tensors[:3], out=tensors[3])
    assert installed.served == 3
    assert [x._use_count() for x in tensors] == [1] * 6
    alive = [weakref.ref(x) for x in tensors]
    tensors.clear()
    assert [each() for each in alive] == [None] * 6


def test_it_lasts_until_every_installation_is_removed(device, capfd):
    a, stock = randn(8, 8), torch._C._dispatch_dump("aten::addmm")
    outer = tilewise.install()
    with tilewise.install() as inner:
        a @ a
    a @ a
    outer.remove()
    outer.remove()
    a @ a
    assert (outer.served, inner.served) == (2, 1)
    assert torch._C._dispatch_dump("aten::addmm") == stock
    assert "Overriding" not in capfd.readouterr().err


@pytest.mark.gpu
def test_settings_apply():
    x, weight = randn(300, 2048).cuda(), randn(512, 2048).cuda()
    previous = tilewise.configure(batch_invariant=True)
    try:
        with tilewise.install():
            assert torch.equal(x[:1] @ weight.T, (x @ weight.T)[:1])
    finally:
        tilewise.configure(**previous)


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_another_library_s_kernel_is_not_displaced(emulated):
    stock = torch._C._dispatch_dump("aten::mm")
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("bmm", lambda a, b: a, "CPU")
        with pytest.raises(tilewise.Error, match="has replaced PyTorch's aten::bmm already"):
            tilewise.install()
    assert torch._C._dispatch_dump("aten::mm") == stock


def test_an_unknown_pytorch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    with pytest.raises(tilewise.Error, match=r"this is 3\.0\.0; use tilewise\.swap_linear"):
        tilewise.install()


@pytest.mark.gpu
def test_runs_on_the_current_stream_and_in_graphs():
    a, b, graph = randn(64, 64).cuda(), randn(64, 64).cuda(), torch.cuda.CUDAGraph()
    with tilewise.install() as installed:
        with torch.cuda.graph(graph):
            captured = a @ b
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)
            streamed = a.fill_(1) @ b
    torch.cuda.synchronize()
    graph.replay()
    assert installed.served == 2
    for result in (captured, streamed):
        assert_close(result, a.double() @ b.double())
