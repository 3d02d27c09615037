"""What only a GPU shows: graphs, streams, contexts, compiling, and a process's life."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tensors import E4M3, assert_close, randn

import tilewise.deep_gemm as deep_gemm

pytestmark = pytest.mark.gpu


def test_a_graph_captures_even_a_first_call():
    x, weight = randn(7, 136).cuda(), randn(72, 136).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        first = tilewise.linear(x, weight, activation="relu", constant_weight=True)
        second = tilewise.matmul(first, weight)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_close(first, (x.double() @ weight.double().T).relu())
        assert_close(second, first.double() @ weight.double())


def test_runs_on_the_current_stream_of_any_thread_and_gpu():
    gpu = torch.cuda.device_count() - 1
    a, b = torch.zeros(64, 64, dtype=torch.bfloat16, device=gpu), randn(64, 64).to(gpu)
    results = [tilewise.matmul(a, b)]
    torch.cuda.synchronize(gpu)

    def work():
        results.append(tilewise.matmul(b, b))
        with torch.cuda.stream(torch.cuda.Stream(gpu)):
            torch.cuda._sleep(50_000_000)
            results.append(tilewise.matmul(a.fill_(1), b))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    torch.cuda.synchronize(gpu)
    assert_close(results[1], b.double() @ b.double())
    assert_close(results[2], a.double() @ b.double())


def test_batch_invariant_rows_do_not_depend_on_their_company():
    x, weight = randn(300, 2048).cuda(), randn(512, 2048).cuda()
    previous = tilewise.configure(batch_invariant=True)
    try:
        assert torch.equal(tilewise.linear(x[:1], weight), tilewise.linear(x, weight)[:1])
    finally:
        tilewise.configure(**previous)


def test_runs_while_its_kernel_compiles_in_the_background():
    x, weight = randn(33, 520).cuda().half(), randn(264, 520).cuda().half()
    previous = tilewise.configure(compile="background")
    try:
        for _ in range(2):
            result = tilewise.linear(x, weight, activation="relu")
            assert_close(result, (x.double() @ weight.double().T).relu(), torch.float16)
    finally:
        tilewise.configure(**previous)


def test_batch_invariance_holds_for_tf32_with_unaligned_rows():
    """The larger problem's rows are aligned by a copy, and the smaller one's by its kernel."""
    x, weight = (randn(rows, 2050, dtype=torch.float32).cuda() for rows in (2304, 2048))
    bits = x.view(torch.int32)
    bits[:100] = bits[:100] & ~0x1FFF | 0x1000  # Halfway between two TF32 values.
    bits[100, 7], bits[101, 7] = 0x7F800001, 0x7FFFFFFF  # NaNs that rounding could spoil.
    previous = tilewise.configure(batch_invariant=True)
    torch.set_float32_matmul_precision("high")
    try:
        few, many = (tilewise.linear(x[:rows], weight)[:700] for rows in (700, 2304))
    finally:
        torch.set_float32_matmul_precision("highest")
        tilewise.configure(**previous)
    assert few[100:102].isnan().all()
    torch.testing.assert_close(few, many, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("kind", ["bf16", "fp8"])
def test_padding_rows_are_zeros_and_dropped_tokens_harm_no_others(kind):
    rows = tilewise.pad_groups([130, 0, 5, 256, 77])[1].tolist() + [-1] * 128
    for dropped in (0, 3, 64, 129, 256, *range(384, 460), 639):
        rows[dropped] = -1
    rows = torch.tensor(rows, dtype=torch.int32, device="cuda")
    real = (rows >= 0)[:, None]
    a, b = (torch.randint(-2, 3, (*size, 256), device="cuda") for size in (rows.shape, (5, 384)))
    exact = (a.double() @ b.double().mT)[rows.long(), torch.arange(len(rows), device="cuda")]
    a = a.float().where(real, torch.nan)
    if kind == "fp8":
        a = a.to(E4M3), torch.ones(len(rows), 2, device="cuda")
        b = b.float().to(E4M3), torch.ones(5, 3, 2, device="cuda")
    else:
        a, b = a.bfloat16(), b.bfloat16()
    d = torch.full(exact.shape, torch.nan, dtype=torch.bfloat16, device="cuda")
    getattr(deep_gemm, f"m_grouped_{kind}_gemm_nt_contiguous")(a, b, d, rows)
    assert torch.equal(d, exact.where(real, 0).bfloat16())


def run_program(name, cache):
    """Runs a function of programs.py in a process of its own, and gives what it returns."""
    command = [sys.executable, Path(__file__).with_name("programs.py"), name]
    environment = os.environ | {"TILEWISE_CACHE_DIR": str(cache)}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return json.loads(ended.stdout)


@pytest.fixture(scope="module")
def cold_and_warm(tmp_path_factory):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the embedded kernels are Hopper's")
    cache = tmp_path_factory.mktemp("cache")
    return [run_program("serve", cache) for _ in range(2)]


def test_the_default_gives_the_same_bits_from_a_cold_and_a_warm_cache(cold_and_warm):
    cold, warm = cold_and_warm
    assert cold["digests"] == warm["digests"]


def test_common_forms_compile_nothing_and_others_a_handful(cold_and_warm):
    cold, _ = cold_and_warm
    assert cold["compiled for common forms"] == 0
    assert 0 < cold["compiled for another form"] <= 12


def test_a_first_launch_does_not_wait_for_the_gpu(cold_and_warm):
    assert [report["waited"] for report in cold_and_warm] == [[], []]


def test_a_kernel_from_the_disk_cache_does_not_wait_for_the_gpu(cold_and_warm):
    _, warm = cold_and_warm
    assert warm["waited for another form"] == []


def test_nothing_is_compiled_or_loaded_after_warm_up(tmp_path):
    idle = {"waited": [], "compiled": 0}
    assert run_program("train_after_warm_up", tmp_path) == {"auto": idle, "wait": idle}


def test_a_call_in_a_green_context_keeps_its_stream_s_order(tmp_path):
    report = run_program("multiply_in_a_green_context", tmp_path)
    if "unsupported" in report:
        pytest.skip(report["unsupported"])
    assert report == {"as the current context": True, "on its stream": True}


def test_forked_children_can_use_cuda_and_exit(tmp_path):
    assert run_program("fork", tmp_path) == {"after select": 0, "after a background compile": 0}


def test_a_process_exits_while_daemon_threads_multiply(tmp_path):
    assert run_program("exit_with_daemons", tmp_path)["launches"] == 3000
