"""What tilewise.triton decides, with no GPU."""

import functools
import json
import math
import os
import socket
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton", minversion="3.6")

import tilewise.triton
from tilewise.triton import _family
from tilewise.triton._reading import Reading


def config(m, n, k=64, warps=4, stages=4, **options):
    blocks = {"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": n, "BLOCK_SIZE_K": k, "GROUP_SIZE_M": 8}
    return triton.Config(blocks, num_warps=warps, num_stages=stages, **options)


SKINNY = config(16, 32, 256)
LARGE = config(128, 256, warps=8)
SPILLING = config(128, 256, warps=4)
OVERSIZED = config(256, 256, 128, warps=8)


class Kernel:
    """Stands where a @triton.jit function would, and notes how it was launched."""

    def __init__(self, names="a b c M N K", refuses=()):
        self.arg_names = names.split()
        self.fn = lambda: None
        self.refuses = [one.all_kwargs() for one in refuses]
        self.launches = []

    def run(self, *args, grid, warmup, **settings):
        if settings in self.refuses:
            raise triton.OutOfResources(2, 1, "shared memory")
        self.launches.append(settings)


def matrix(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def arguments(m, n, k):
    return matrix(m, k), matrix(n, k).T, matrix(m, n), m, n, k


def picker(configs, kernel=None, **options):
    kernel = kernel or Kernel()
    return tilewise.triton.autotune(configs, kernel.arg_names[-3:], **options)(kernel)


def test_the_kernels_pass_in_tritons_interpreter():
    tests = Path(__file__).with_name("test_triton_kernels.py")
    command = [sys.executable, "-m", "pytest", "-q", "-x", str(tests)]
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("selector", ["auto", "analytical"])
def test_one_launch_a_call_with_the_tile_that_suits(selector):
    kernel = Kernel()
    tuned = picker([OVERSIZED, SPILLING, SKINNY, LARGE], kernel, selector=selector)
    for m in (8, 4096, 8):
        tuned[(1,)](*arguments(m, 4096, 4096))
    assert kernel.launches == [one.all_kwargs() for one in (SKINNY, LARGE, SKINNY)]
    assert tuned.best_config == SKINNY
    assert len(tuned.cache) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.float8_e5m2, torch.float16])
def test_any_type_in_any_layout_gets_a_pick(dtype):
    square = matrix(4096, 4096, dtype=dtype)
    tuned = picker([config(16, 16), config(128, 64, 32)])
    tuned[(1,)](square, square, square, 4096, 4096, 4096)
    assert tuned.best_config == config(128, 64, 32)


def test_a_pick_that_does_not_compile_gives_way_to_the_next():
    tuned = picker([SKINNY, LARGE], Kernel(refuses=[LARGE]))
    tuned[(1,)](*arguments(4096, 4096, 4096))
    assert tuned.best_config == SKINNY
    with pytest.raises(triton.OutOfResources):
        picker([SKINNY, LARGE], Kernel(refuses=[SKINNY, LARGE]))[(1,)](*arguments(64, 64, 64))


def test_configurations_that_the_rules_refuse_are_tried_last():
    tuned = picker([OVERSIZED, config(48, 48)], Kernel(refuses=[OVERSIZED]))
    tuned[(1,)](*arguments(0, 64, 64))
    assert tuned.best_config == config(48, 48)


def test_no_tensor_outlives_its_call():
    tuned = picker([SKINNY, LARGE])
    given = arguments(64, 64, 64)
    watched = weakref.ref(given[0])
    tuned[(1,)](*given)
    del given
    assert watched() is None


def test_a_key_that_is_no_argument_is_refused():
    with pytest.raises(tilewise.InputError, match=r"key has 'm', but .* are a, b, c, M, N, K"):
        tilewise.triton.autotune([SKINNY, LARGE], ["m", "N", "K"])(Kernel())


def test_tritons_hooks_still_run():
    seen = []
    hooked = config(64, 64, pre_hook=lambda named: seen.append(named["M"]))
    pruning = {"early_config_prune": lambda configs, named, **_: configs[1:]}
    tuned = picker([LARGE, hooked, SKINNY], prune_configs_by=pruning, reset_to_zero=["c"])
    for _ in range(2):
        tuned[(1,)](*arguments(4096, 4096, 4096))
    assert seen == [4096, 4096]


def test_unusual_names_are_asked_for_and_then_understood():
    names = "out x w tokens N K"
    a, b, c, *sizes = arguments(8, 4096, 4096)
    with pytest.raises(tilewise.InputError, match=r"which argument is m: .*tokens.*names="):
        picker([LARGE, SKINNY], Kernel(names), names={"a": "x"})[(1,)](c, a, b, *sizes)
    known = {"m": "tokens", "a": "x", "b": "w", "n": lambda named: named["w"].shape[1]}
    tuned = picker([LARGE, SKINNY], Kernel(names), names=known)
    tuned[(1,)](c, a, b, *sizes)
    assert tuned.best_config == SKINNY
    with pytest.raises(tilewise.InputError, match="'rows'; expected any of m, n, k"):
        picker([LARGE], names={"rows": "M"})
    with pytest.raises(tilewise.Error, match=r"absent\.model"):
        picker([LARGE, SKINNY], selector="absent.model")[(1,)](*arguments(8, 8, 8))


@pytest.mark.parametrize(
    ("a", "b", "more", "expected"),
    [
        (matrix(32, 64), matrix(64, 48), {}, ("row", "row", True)),
        (matrix(32, 64), matrix(48, 64), {}, ("row", "col", True)),
        (matrix(64, 32).T, matrix(48, 64).T, {}, ("col", "col", True)),
        (matrix(32, 64), matrix(64, 64), {"N": 64, "stride_bk": 1}, ("row", "col", True)),
        (matrix(32, 72), matrix(72, 48), {"K": 72}, ("row", "row", False)),
    ],
)
def test_layouts_and_alignment_are_read_from_the_arguments(a, b, more, expected):
    gemm = Reading({"a": a, "b": b, "M": 32, "N": 48, "K": 64, **more}, {}).gemm()
    assert (gemm["a_layout"], gemm["b_layout"], gemm["aligned"]) == expected


def test_perf_model_prunes_for_tritons_own_autotuner():
    pruning = {"perf_model": functools.partial(tilewise.triton.perf_model, {"m": "M"}), "top_k": 1}
    tuner = triton.autotune([OVERSIZED, SPILLING, LARGE, SKINNY], ["M"], pruning)(Kernel())
    tuner.nargs = dict(zip(tuner.arg_names, arguments(4096, 4096, 4096), strict=True))
    assert tuner.prune_configs({"grid": (1,)}) == [LARGE]
    assert 0.1 < tilewise.triton.perf_model(**tuner.nargs, **LARGE.all_kwargs()) < 0.4
    assert tilewise.triton.perf_model(**tuner.nargs, **OVERSIZED.all_kwargs()) == math.inf


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (torch.ones(2, 2).half(), torch.ones(2, 2).half(), "on cpu .* one GPU"),
        (torch.tensor(1.0), torch.ones(2), "a is a scalar"),
    ],
)
def test_matmul_refuses_what_is_not_on_a_gpu(a, b, message):
    with pytest.raises(RuntimeError, match=message):
        tilewise.triton.matmul(a, b)


def test_large_tiles_compile_to_wide_asynchronous_code(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DUMP_PTXAS_LOG", "1")
    candidate = _family.Candidate(128, 256, 64, 8, 4, 8, 1, 0)
    kernel = _family.binary_of(_family.packed(5000, 520, 7000), candidate).compile(90)
    assert "ld.global" not in kernel.asm["ptx"]
    log = capfd.readouterr().out
    assert "serialized" not in log
    assert " 0 bytes stack frame" in log
    assert kernel.metadata.shared == 4 * (128 + 256) * 64 * 2


def test_the_worker_compiles_without_a_gpu(tmp_path):
    problem = _family.packed(64, 64, 64)
    kernel = _family.Candidate(16, 16, 32, 1, 2, 8, 1, 0)._asdict()
    requests = [
        {"verb": "open", "options": json.dumps({"gpu": None, "compute_capability": 90})},
        {"verb": "build", "configuration": problem | kernel},
        {"verb": "build", "configuration": problem | kernel | {"tile_m": 24}},
    ]
    ours, theirs = socket.socketpair()
    ours.sendall("".join(json.dumps(request) + "\n" for request in requests).encode())
    ours.shutdown(socket.SHUT_WR)
    with theirs:
        subprocess.run(
            ["sh", "-c", 'exec "$0" -m tilewise.triton._worker 3<&0', sys.executable],
            stdin=theirs,
            env={**os.environ, "TRITON_CACHE_DIR": str(tmp_path)},
            check=True,
        )
    with ours, ours.makefile() as replies:
        opened, built, refused = map(json.loads, replies)
    assert opened["versions"].startswith("Triton ")
    assert (built["status"], refused["status"]) == ("ok", "compile_error")
    assert len(list(tmp_path.rglob("*.cubin"))) == 1
