"""Any Triton kernel under `tilewise.triton.install` and `autotune`: on paper, and on a GPU."""

import gc
import json
import os
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton", minversion="3.6")

import paper_gpu
import triton.language as tl
from triton.runtime.autotuner import Autotuner

import tilewise.triton

COUNT = 1 << 24
# From the worst to the best, for so many elements.
BLOCKS = (32, 64, 128, 2048)


def add_one(x, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 4096)
    cells = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + cells, tl.load(x + cells, cells < n) + 1, cells < n)


def configs(blocks=BLOCKS, **options):
    return [triton.Config({"BLOCK": block}, **options) for block in blocks]


def tuned(blocks=BLOCKS, decorator=triton.autotune, **options):
    return decorator(configs(blocks), ["n"], **options)(triton.jit(add_one))


def grid_for(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def call(kernel, n=COUNT):
    kernel[grid_for(n)](torch.empty(n, device="meta"), n)


def blocks_of(kernels):
    return [one.BLOCK for one in kernels]


@pytest.fixture(scope="module")
def triton_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path, triton_cache):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(triton_cache))
    monkeypatch.setenv("TILEWISE_STORE", str(tmp_path / "results.db"))
    yield
    tilewise.triton.uninstall()


@pytest.fixture
def paper():
    with paper_gpu.active() as gpu:
        yield gpu


@pytest.fixture(params=["install", "autotune"])
def chosen(request, paper):
    """Makes a kernel that Tilewise chooses for, in either way."""

    def make(blocks=BLOCKS, measure=0, **options):
        if request.param == "autotune":
            return tuned(blocks, tilewise.triton.autotune, measure=measure, **options)
        tilewise.triton.install(measure=measure)
        return tuned(blocks, **options)

    return make


def test_one_is_compiled_and_each_call_is_one_launch(paper, chosen):
    kernel = chosen()
    for _ in range(2):
        call(kernel)
    assert (blocks_of(paper.loaded), blocks_of(paper.launches)) == ([2048], [2048, 2048])
    assert kernel.best_config.kwargs == {"BLOCK": 2048}
    call(kernel, 1024)
    assert len(paper.launches) == 3
    assert paper.launches[-1].BLOCK < 2048


def test_removal_gives_triton_its_own_tuning_back(paper):
    methods = dict(vars(Autotuner))
    kernel = tuned()
    call(kernel, 64)
    with tilewise.triton.install():
        with tilewise.triton.install():
            call(kernel)
        assert len(kernel.cache) == 2
    assert dict(vars(Autotuner)) == methods
    assert len(kernel.cache) == 1
    paper.launches.clear()
    call(kernel)
    assert blocks_of(paper.launches) == [*BLOCKS, 32]


def test_subclasses_heuristics_and_pruning_all_have_their_say(paper):
    class Counting(Autotuner):
        runs = 0

        def run(self, *args, **kwargs):
            self.runs += 1
            return super().run(*args, **kwargs)

    inner = triton.heuristics({"BLOCK": lambda named: 32 * named["num_warps"]})(triton.jit(add_one))
    by_warps = [triton.Config({}, num_warps=warps) for warps in (1, 4, 8)]
    pruning = {"early_config_prune": lambda configs, named, **_: configs[:2]}
    tuner = Counting(inner, inner.arg_names, by_warps, ["n"], None, None, prune_configs_by=pruning)
    outer = triton.heuristics({"n": lambda named: named["x"].numel()})(tuner)
    tilewise.triton.install()
    outer[grid_for(COUNT)](torch.empty(COUNT, device="meta"))
    assert (tuner.runs, blocks_of(paper.launches)) == (1, [128])
    foreseen = tilewise.triton.explain(outer, grid_for(COUNT), torch.empty(COUNT, device="meta"))
    # What follows the pick depends on the registers that the compiler gave it.
    assert foreseen.splitlines()[:2] == tilewise.triton.explain(outer).splitlines()[:2]


def test_a_subclass_may_keep_its_picks_in_what_is_no_dictionary(paper):
    class Database:
        def __init__(self):
            self.rows = {}

        def __contains__(self, key):
            return key in self.rows

        def __getitem__(self, key):
            return self.rows[key]

        def __setitem__(self, key, config):
            self.rows[key] = config

    kernel = tuned()
    kernel.cache = Database()
    with tilewise.triton.install():
        call(kernel)
    assert blocks_of(paper.launches) == [2048]


def test_a_pick_that_the_front_end_refuses_is_never_tried(paper, chosen):
    call(chosen((4096, 128)))
    assert blocks_of(paper.launches) == [128]


def test_a_pick_that_does_not_fit_gives_way(paper, chosen):
    load = paper.load_binary

    def refuse_the_largest(*arguments):
        *loaded, threads = load(*arguments)
        return *loaded, 32 if paper.loaded[-1].BLOCK == 2048 else threads

    paper.load_binary = refuse_the_largest
    call(kernel := chosen())
    assert blocks_of(paper.launches) == [128]
    assert "failed     BLOCK=2048, num_warps=4" in tilewise.triton.explain(kernel)
    paper.load_binary = lambda *_: (None, object(), 32, 0, 32)
    with pytest.raises(triton.OutOfResources):
        call(chosen())


def test_a_pick_that_spills_badly_gives_way_but_not_for_ever(paper, chosen):
    paper.spills = lambda settings: 5000 * (settings.BLOCK == 2048)
    call(chosen())
    assert blocks_of(paper.launches) == [128]
    paper.spills = lambda settings: 5000
    paper.loaded.clear()
    call(chosen())
    assert (blocks_of(paper.loaded), paper.launches[-1].BLOCK) == ([2048, 128, 64], 2048)


def test_three_are_timed_and_the_store_spares_the_next_process(paper, chosen):
    paper.milliseconds = lambda settings: {32: 1.0, 64: 3.0, 128: 2.0, 2048: 4.0}[settings.BLOCK]
    resets = []
    hook = lambda named, reset_only=False: resets.append(reset_only)  # noqa: E731
    call(kernel := chosen(measure=3, pre_hook=hook))
    assert blocks_of(paper.launches) == [2048, 128, 64, 128]
    assert resets[:4] == [False, False, False, True]
    assert "timed      2000.00 µs: BLOCK=128" in tilewise.triton.explain(kernel)
    paper.launches.clear()
    call(again := chosen(measure=3))
    assert blocks_of(paper.launches) == [128]
    assert "the fastest of 3 timed" in tilewise.triton.explain(again)
    call(chosen(BLOCKS[1:], measure=3))
    assert len(paper.launches) == 1 + 4


def test_a_store_that_cannot_be_written_only_warns(paper, chosen, tmp_path):
    (tmp_path / "results.db").write_text("not a store")
    with pytest.warns(UserWarning, match="will be timed again"):
        call(chosen(measure=2))
    assert len(paper.launches) == 3


def test_a_warm_up_compiles_the_pick_and_runs_nothing(paper, chosen):
    [compiled] = chosen(measure=3).warmup(torch.float32, COUNT, grid=grid_for(COUNT))
    assert list(compiled.src.constants.values()) == [2048]
    assert paper.launches == []


@triton.jit(noinline=True)
def apart(x):
    tl.store(x, 1.0)


def calling(x, n, BLOCK: tl.constexpr):
    apart(x + BLOCK)


@pytest.mark.parametrize("decorator", [triton.autotune, tilewise.triton.autotune])
def test_what_cannot_be_read_is_tuned_by_triton_with_one_warning(paper, decorator):
    tilewise.triton.install()
    kernel = decorator(configs((32, 64)), ["n"])(triton.jit(calling))
    with pytest.warns(UserWarning, match="calling is left to Triton's .* not inlined") as caught:
        for n in (16, 32, 32):
            call(kernel, n)
    assert len(caught) == 1
    assert blocks_of(paper.launches) == [32, 64, 32, 32, 64, 32, 32]


def test_another_triton_is_left_alone(paper, monkeypatch):
    monkeypatch.setattr(triton, "__version__", "4.0.0")
    prune = Autotuner.prune_configs
    with pytest.warns(UserWarning, match="Triton 3.6 to .*, but this is 4.0.0"):
        tilewise.triton.install().remove()
    assert Autotuner.prune_configs is prune
    with pytest.warns(UserWarning, match="but this is 4.0.0"):
        call(tuned(decorator=tilewise.triton.autotune))
    assert len(paper.launches) == 5


def test_no_tensor_outlives_its_call(chosen):
    kernel, x = chosen(), torch.empty(COUNT, device="meta")
    watched = weakref.ref(x)
    kernel[grid_for(COUNT)](x, COUNT)
    del x
    assert watched() is None


def test_explain_needs_no_gpu_and_says_why_the_others_lose():
    x = torch.empty(COUNT, device="meta")
    text = tilewise.triton.explain(tuned(), grid_for(COUNT), x, COUNT, device="h200")
    assert text.startswith("add_one\n  pick       BLOCK=2048, num_warps=4, num_stages=3\n")
    for part in ("on h200, bound by DRAM", "programs   8192 in", "runners-up BLOCK=128"):
        assert part in text


def test_explain_lists_every_kernel_that_is_alive(chosen):
    gc.collect()
    call(kernel := chosen())
    assert tilewise.triton.explain(kernel) in tilewise.triton.explain()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: tilewise.triton.install(measure=-1), ValueError, "measure is -1"),
        (lambda: tilewise.triton.install(measure=True), TypeError, "how many"),
        (lambda: tilewise.triton.install(selector="absent.model"), RuntimeError, "absent.model"),
        (lambda: tilewise.triton.install(device="h1000"), ValueError, "h1000"),
        (lambda: tilewise.triton.explain(triton.jit(add_one)), ValueError, "no configurations"),
        (lambda: tilewise.triton.explain(tuned()), ValueError, "give a grid"),
        (
            lambda: tilewise.triton.autotune([], [], names={"m": "n"}, by_code=True),
            ValueError,
            "takes no names",
        ),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.parametrize(
    ("name", "left"), [("mm", ["mm", "triton_mm"]), ("flex", ["triton_flex_attention"])]
)
def test_inductor_is_left_one_template_beside_any_library(name, left, tmp_path, monkeypatch):
    if name == "flex" and not os.environ.get("TILEWISE_SLOW_TESTS"):
        pytest.skip("it is slow; set TILEWISE_SLOW_TESTS=1")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    program = Path(__file__).with_name("inductor_on_paper.py")
    result = subprocess.run([sys.executable, program, name], capture_output=True, text=True)
    assert result.returncode == 0 and "times its own" not in result.stderr, result.stderr
    choices, is_removed = map(json.loads, result.stdout.splitlines())
    assert choices["offered"] > 3 and choices["left"] == left and is_removed


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["mm", "flex_attention"])
def test_on_a_gpu_inductor_runs_our_pick(name, tmp_path, monkeypatch, capsys, recwarn):
    from torch.nn.attention.flex_attention import flex_attention

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    ours, theirs, shapes = {
        "mm": (torch.mm, torch.mm, [(512, 512)] * 2),
        "flex_attention": (
            flex_attention,
            torch.nn.functional.scaled_dot_product_attention,
            [(2, 4, 512, 64)] * 3,
        ),
    }[name]
    inputs = [torch.randn(shape, dtype=torch.half, device="cuda") for shape in shapes]
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON", "compile_threads": 1}
    with tilewise.triton.install(inductor=True):
        result = torch.compile(ours, options=options)(*inputs)
    torch.testing.assert_close(result, theirs(*inputs), atol=0.02, rtol=0.01)
    assert f"triton_{name}\n  pick" in capsys.readouterr().out
    assert not [one for one in recwarn if "tilewise" in str(one.message)]


@pytest.mark.gpu
@pytest.mark.parametrize("measure", [0, 3])
def test_on_a_gpu_a_call_adds_once(measure):
    x = torch.zeros(COUNT, device="cuda")
    kernel = tuned(restore_value=["x"] if measure else None)
    with tilewise.triton.install(measure=measure):
        kernel[grid_for(COUNT)](x, COUNT)
        assert kernel.best_config.kwargs == {"BLOCK": 2048}
        # A new key is chosen for during a capture too, with nothing timed.
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            kernel[grid_for(COUNT - 16)](x, COUNT - 16)
    graph.replay()
    assert (x[:-16] == 2).all() and (x[-16:] == 1).all()
