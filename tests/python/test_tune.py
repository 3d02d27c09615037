import json
import os
import signal
import threading
import time

import pytest

import tilewise

SPACE = {"block": [32, 64, 128, 256], "unroll": range(1, 9), "mode": ["plain", "fast"]}
LIMIT = "block * unroll <= 512"


def cost(block, unroll, mode):
    return 1 + abs(block - 128) / 32 + abs(unroll - 3) + (mode == "plain")


def test_tunes_a_function():
    result = tilewise.tune(cost, SPACE, LIMIT, strategy="exhaustive")
    assert result.best.configuration == {"block": 128, "unroll": 3, "mode": "fast"}
    assert result.interval == (1, 1)
    rows = json.loads(json.dumps(result.records()))
    assert len(rows) == 2 * (8 + 8 + 4 + 2)
    assert all(row["time"] == cost(row["block"], row["unroll"], row["mode"]) for row in rows)
    assert json.loads(json.dumps(result.to_dict()))["best"]["metrics"] == {"time": 1}


def test_passes_each_kind_of_value_as_it_was_given():
    space = {
        "flag": [False, True],
        "down": range(10, 0, -3),
        "mixed": [1, "auto", 0.5],
        "rate": tilewise.Real(1e-4, 1, log=True),
        "order": tilewise.Permutation(3),
    }
    seen = []
    tilewise.tune(lambda **at: seen.append(at) or 1, space, strategy="random", budget=40)
    assert {type(at["flag"]) for at in seen} == {bool}
    assert {at["down"] for at in seen} == {10, 7, 4, 1}
    assert {repr(at["mixed"]) for at in seen} == {"1", "'auto'", "0.5"}
    assert 1e-4 <= min(at["rate"] for at in seen) < 1e-3
    assert all(sorted(at["order"]) == [0, 1, 2] for at in seen)


def test_an_exception_fails_one_configuration():
    result = tilewise.tune(lambda x: {"GB/s": 6 / x}, {"x": range(4)}, objectives="max:GB/s")
    assert result.best.configuration == {"x": 1}
    (failed,) = [each for each in result.evaluations if each.status != "ok"]
    assert failed.configuration == {"x": 0}
    assert failed.message.startswith("ZeroDivisionError")
    with pytest.warns(RuntimeWarning, match="no configuration worked.*unexpected keyword"):
        assert tilewise.tune(lambda y: y, {"x": [1]}).best is None


@pytest.mark.parametrize("impossible", [0, -1])
def test_a_time_of_zero_or_less_fails(impossible):
    def measure(x):
        return impossible if x == 2 else x

    assert tilewise.tune(measure, {"x": [1, 2, 3]}).best.configuration == {"x": 1}
    assert tilewise.tune(measure, {"x": [1, 2, 3]}, objectives="cost").best.configuration == {
        "x": 2
    }


def test_ctrl_c_ends_a_search_that_a_store_then_resumes(tmp_path):
    calls = []

    def measure(x):
        calls.append(x)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return x + 1

    options = {"store": tmp_path / "results.db", "name": "sum", "retime_rounds": 0}
    with pytest.raises(KeyboardInterrupt):
        tilewise.tune(measure, {"x": range(6)}, **options)
    assert len(tilewise.tune(measure, {"x": range(6)}, **options).evaluations) == 6
    assert len(calls) == 7 + 3  # three check what was stored


def test_asks_and_is_told():
    tuner = tilewise.Tuner(SPACE, [LIMIT], budget=10, seed=3)
    first, second = tuner.ask(), tuner.ask()
    tuner.tell_failure(second, "out of memory")
    tuner.tell(first, {"time": 99, "bytes": 5})
    costs = []
    for configuration in iter(tuner.ask, None):
        costs.append(cost(**configuration))
        tuner.tell(configuration, costs[-1])
    result = tuner.result()
    assert len(costs) == 8
    assert result.best.metrics == {"time": min(costs)}
    assert result.evaluations[0].message == "out of memory"


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((cost,), {}, TypeError, "the space is None"),
        (("__global__ void k() {}", SPACE), {}, TypeError, "tilewise.Kernel"),
        ((cost, {"x": 3}), {}, TypeError, "x is 3"),
        ((cost, {"x": [None]}), {}, TypeError, "x has the value None"),
        ((cost, {"x": []}), {}, ValueError, "x"),
        ((cost, SPACE, "blok > 1"), {}, ValueError, "blok"),
        ((cost, SPACE, [lambda: True]), {}, TypeError, "expected a string"),
        ((cost, SPACE), {"budget": -1}, TypeError, "budget is -1"),
        ((cost, SPACE), {"strategy": "luck"}, ValueError, "luck"),
        ((cost, SPACE), {"store": "results.db"}, ValueError, "store= needs name="),
        ((lambda **_: None, SPACE), {}, TypeError, "a measurement is None"),
        (("missing.json",), {}, ValueError, "missing.json"),
    ],
)
def test_refuses_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=message):
        tilewise.tune(*arguments, **options)


def test_ctrl_c_reaches_a_search_in_workers(tmp_path):
    path = tmp_path / "slow.json"
    parameter = {"Name": "x", "Type": "int", "Values": [1, 2]}
    specification = {
        "ConfigurationSpace": {"TuningParameters": [parameter]},
        "CommandSpecification": {"Run": "touch started; sleep 5{x}; touch finished"},
    }
    path.write_text(json.dumps(specification))

    def interrupt():
        # This thread runs only if the search has given up the GIL.
        while not (tmp_path / "started").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        tilewise.tune(path)
    signal.signal(signal.SIGINT, handler)
    assert not (tmp_path / "finished").exists()


SOURCES = {
    "OpenCL": """__kernel void scale(__global float* y, __global const float* x, float by, long n) {
        const int i = get_global_id(0);
        if (i < n) y[i] = x[i] * by + (BLOCK == 32);
    }""",
    "CUDA": """__global__ void scale(float* y, const float* x, float by, long long n) {
        const int i = blockIdx.x * BLOCK + threadIdx.x;
        if (i < n) y[i] = x[i] * by + (BLOCK == 32);
    }""",
}


@pytest.mark.parametrize(
    ("language", "library"),
    [
        ("OpenCL", "numpy"),
        ("OpenCL", "torch"),
        pytest.param("CUDA", "torch", marks=pytest.mark.gpu),
    ],
)
def test_tunes_a_kernel_on_arrays(language, library, tmp_path):
    numpy = pytest.importorskip("numpy")
    arrays = pytest.importorskip(library)
    x = arrays.arange(200, dtype=arrays.float32)[::2]
    x = x.cuda() if language == "CUDA" else x
    # A negated view's memory holds the values with the other sign.
    expected = (x * -2.5)._neg_view() if library == "torch" else x * 2.5
    kernel = tilewise.Kernel(
        SOURCES[language],
        "scale",
        [arrays.zeros_like(x), x, 2.5, numpy.int64(100)],
        block="BLOCK",
        grid="ceil(100 / BLOCK)",
        expected={0: expected},
        language=language,
    )
    options = {"store": tmp_path / "results.db", "retime_rounds": 0}
    result = tilewise.tune(kernel, {"BLOCK": [32, 64]}, **options)
    statuses = {row["BLOCK"]: row["status"] for row in result.records()}
    assert statuses == {32: "wrong_answer", 64: "ok"}
    assert tilewise.tune(kernel, {"BLOCK": [32, 64]}, **options).records() == result.records()


def test_refuses_an_expected_output_of_another_type():
    numpy = pytest.importorskip("numpy")
    output = numpy.zeros(4, numpy.float32)
    kernel = tilewise.Kernel("", "k", [output], block=1, grid=1, expected={0: numpy.zeros(4)})
    with pytest.raises(ValueError, match=r"expected\[0\] is float64 .* is float32"):
        tilewise.tune(kernel, {"x": [1]})
