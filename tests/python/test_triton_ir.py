"""What is counted from a Triton kernel's IR. Nothing is compiled to machine code, or run."""

import os
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton", minversion="3.6")

import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewise.triton import _quick_lowering
from tilewise.triton._ir import FrontEnd, UnreadableError
from tilewise.triton._ranking import Launch, Ranking, judge_for

sys.path.append(str(Path(__file__).parents[2] / "bench" / "triton"))


def counts(kernel, grid, *args, **kwargs):
    ranking = Ranking(judge_for("h100", "analytical"))
    ranking.add(Launch(kernel, grid, args, kwargs, {}))
    return ranking.counts(ranking.order()[0])


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


@triton.jit
def strided_copy(x, y, n, step, BLOCK: tl.constexpr):
    cells = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + cells, tl.load(x + cells * step, cells < n), cells < n)


def test_a_mask_cuts_the_bytes_and_alignment_widens_the_accesses():
    wide = counts(strided_copy, (3,), empty(2064), empty(2064), 2064, 1, 1024)
    assert wide["programs"] == 3
    assert 3 * wide["loaded_bytes"] == pytest.approx(4 * 2064)
    assert wide["tile_bytes"] == pytest.approx(2 * 4096)
    assert wide["read_footprint"] == wide["written_footprint"] == pytest.approx(4 * 2064)
    assert wide["memory_instructions"] == pytest.approx(2 * 2)
    narrow = counts(strided_copy, (3,), empty(2063), empty(2063), 2063, 1, 1024)
    assert narrow["memory_instructions"] == pytest.approx(2 * 8)


@pytest.mark.parametrize(("step", "sectors_per_byte"), [(1, 1), (2, 2), (64, 8)])
def test_a_stride_wastes_sectors(step, sectors_per_byte):
    found = counts(strided_copy, (64,), empty(step << 16), empty(1 << 16), 1 << 16, step, 1024)
    assert found["loaded_sector_bytes"] == sectors_per_byte * found["loaded_bytes"]


@triton.jit
def triangle(x, WHILE: tl.constexpr, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    end = (tl.program_id(0) + 1) * 128
    cells = x + tl.arange(0, BLOCK)
    if WHILE:
        done = 0
        while done < end:
            total += tl.load(cells + done)
            done += BLOCK
    else:
        for _ in range(0, end, BLOCK):
            total += tl.load(cells)
            cells += BLOCK
    tl.store(x + tl.program_id(0), tl.sum(total))


@pytest.mark.parametrize("by_while", [False, True])
def test_trips_that_grow_with_the_program_come_out_as_their_mean(by_while):
    found = counts(triangle, (1000,), empty(128000), by_while, 64)
    assert found["loop_trips"] == pytest.approx(1001)
    assert found["loaded_bytes"] == pytest.approx(1001 * 256)
    assert found["imbalance"] == pytest.approx(2, rel=0.15)
    assert (found["reductions"], found["guessed"]) == (1, 0)


@triton.jit
def ragged_sum(x, starts, BLOCK: tl.constexpr):
    start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    if start == end:
        return
    if start < 0:
        return
    for at in range(start, end, BLOCK):
        tl.atomic_add(x + tl.arange(0, BLOCK), tl.load(x + at + tl.arange(0, BLOCK)))


def test_lengths_are_read_from_small_tensors_or_else_guessed():
    starts = torch.tensor([0, 320, 320, 352, 1280], dtype=torch.int32)
    found = counts(ragged_sum, (4,), empty(1280), starts, 32)
    assert (found["loop_trips"], found["atomic_bytes"], found["guessed"]) == (10, 1280, 0)
    guesses = [counts(ragged_sum, (4,), empty(1280), starts.to("meta"), size) for size in (32, 64)]
    assert guesses[0]["guessed"] == 1
    assert guesses[0]["loop_trips"] == 2 * guesses[1]["loop_trips"]


@triton.jit
def product(a, b, d, k, M: tl.constexpr, PRECISION: tl.constexpr):
    rows, columns, depths = tl.arange(0, M)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, 32)
    sums = tl.zeros((M, 64), tl.float32)
    for depth in range(0, k, 32):
        left = tl.load(a + rows * k + depth + depths[None, :])
        right = tl.load(b + (depth + depths[:, None]) * 64 + columns)
        sums = tl.dot(left, right, sums, input_precision=PRECISION)
    tl.store(d + rows * 64 + columns, sums)


@pytest.mark.parametrize(
    ("m", "warps", "stages", "dtype", "unit", "buffers"),
    [
        (128, 4, 4, torch.bfloat16, "wgmma", 4),
        (128, 2, 4, torch.bfloat16, "mma", 3),
        (32, 4, 1, torch.bfloat16, "mma", 1),
        (128, 4, 3, torch.float32, None, 2),
    ],
)
def test_a_dot_gets_its_instruction_and_its_buffers(m, warps, stages, dtype, unit, buffers):
    tensors = empty(m, 640, dtype=dtype), empty(640, 64, dtype=dtype), empty(m, 64)
    found = counts(product, (1,), *tensors, 640, m, "ieee", num_warps=warps, num_stages=stages)
    assert [found[name] for name in ("dots", "dot_m", "dot_n", "dot_k")] == [20, m, 64, 32]
    assert found["dot_operations"] == 2 * m * 64 * 640
    for one in ("wgmma", "mma"):
        assert found[f"{one}_operations"] == (found["dot_operations"] if one == unit else 0)
    assert found["pipelined_bytes"] == (found["loaded_bytes"] if stages > 1 else 0)
    stage = (m + 64) * 32 * dtype.itemsize
    assert found["shared_bytes"] == buffers * stage or (
        stages == 1 and found["shared_bytes"] > stage
    )
    assert found["registers"] > m * 64 / (32 * warps)


@triton.jit
def scaled_rows(x, scales, N: tl.constexpr):
    cells = tl.arange(0, 64)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(x + cells, tl.load(x + cells) * tl.load(scales + tl.arange(0, N))[None, :])


@pytest.mark.parametrize(("width", "conversions"), [(64, 0), (128, 1)])
def test_a_vector_is_converted_unless_it_is_shorter_than_the_block(width, conversions):
    found = counts(scaled_rows, (1,), empty(64, width), empty(width), width)
    assert found["conversions"] == conversions
    assert found["barriers"] == 2 * conversions


def test_a_refused_configuration_is_lowered_only_once(monkeypatch):
    kernel, lowered, lower = triton.jit(strided_copy.fn), [], FrontEnd._lower
    monkeypatch.setattr(FrontEnd, "_lower", lambda *args: lowered.append(1) or lower(*args))
    for _ in range(2):
        with pytest.raises(UnreadableError, match="power of 2"):
            counts(kernel, (1,), empty(64), empty(64), 64, 1, 48)
    assert len(lowered) == 1


@triton.jit
def tile_copy(source, extras):
    target, width = extras
    tile = source.load([tl.program_id(0) * 64, 0])
    tl.store(target + tl.arange(0, 64)[:, None] * width + tl.arange(0, 64)[None, :], tile)


def test_descriptors_and_tuples_are_followed():
    source = TensorDescriptor.from_tensor(torch.empty(80, 64), [64, 64])
    found = counts(tile_copy, (2,), source, (empty(64, 96), 96))
    assert 2 * found["descriptor_bytes"] == found["read_footprint"] == 4 * 80 * 64
    assert found["stored_bytes"] == 4 * 64 * 64


@triton.jit
def renamed(M, N, K, BLOCK_M, stride_ak: tl.constexpr):
    BLOCK_K = tl.program_id(0) * stride_ak + tl.arange(0, stride_ak)
    tl.store(N + BLOCK_K, tl.load(M + BLOCK_K * BLOCK_M, BLOCK_K < K), BLOCK_K < K)


def test_names_change_nothing():
    launch = (3,), empty(2064), empty(2064), 2064, 1, 1024
    assert counts(renamed, *launch) == counts(strided_copy, *launch)


def test_an_empty_grid_counts_nothing():
    found = counts(strided_copy, (0,), empty(0), empty(0), 0, 1, 1024)
    assert found["programs"] == found["loaded_bytes"] == 0


@triton.jit(noinline=True)
def apart(x):
    tl.store(x, 1.0)


@triton.jit
def calling(x):
    apart(x)


def test_a_call_that_is_not_inlined_is_unreadable():
    with pytest.raises(UnreadableError, match="not inlined"):
        counts(calling, (1,), empty(1))


def nested(x, n, DEAD: tl.constexpr):
    cells, sums, scale = tl.arange(0, 128), tl.zeros((128,), tl.float32), 2.0
    pair = (sums, cells)
    for _ in range(n):
        done = 0
        while done < n:
            sums += scale * tl.load(x + cells)
            cells, done = cells + 128, done + 1
        pair = (pair[0] + tl.sum(sums), pair[1] + 128)
        if DEAD:
            scale = tl.load(x)
    tl.store(x + pair[1], pair[0])


@pytest.mark.skipif(not triton.__version__.startswith("3.6."), reason="it is for Triton 3.6")
def test_the_quick_front_end_gives_what_tritons_own_does(monkeypatch):
    found = []
    for owner, name in ((ASTSource, "make_ir"), (_quick_lowering, "lower")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, None)
            found.append(counts(triton.jit(nested), (4,), empty(1 << 20), 10, False))
    assert found[0] == found[1] and found[0]["loop_trips"] == 110


def test_the_corpus_kernels_are_read_and_move_data():
    from corpus import CASES
    from estimates import calls_of

    own = [case for case in CASES if case.package is None]
    for case in own[:: 1 if os.environ.get("TILEWISE_SLOW_TESTS") else 4]:
        [call] = calls_of(case, case.sizes[0])
        kernel, grid, args, kwargs, _ = call.launch(call.pruned()[0])
        found = counts(kernel, grid, *args, **kwargs)
        assert found["loaded_bytes"] > 0 and found["stored_bytes"] > 0, case.name


@pytest.mark.parametrize("name", ["causal_attention", "fp8_gemm"])
def test_resources_are_near_the_compilers(name, tmp_path, monkeypatch):
    from collection.binaries import Binary
    from corpus import CASES
    from estimates import calls_of
    from resources import resources_of

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    case = next(case for case in CASES if case.name == name)
    [call] = calls_of(case, case.sizes[0])
    launch = call.launch(triton.Config({"BM": 64, "BN": 64}, num_warps=4, num_stages=3))
    real = resources_of(Binary.of(launch, GPUTarget("cuda", 90, 32)).compile())
    found = counts(launch.kernel, launch.grid, *launch.args, **launch.kwargs)
    assert found["shared_bytes"] == pytest.approx(real["smem_bytes"], rel=0.1)
    assert found["registers"] == pytest.approx(real["registers"], rel=0.25)
