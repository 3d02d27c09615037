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


def test_takes_tuples_and_none_as_values(tmp_path):
    space = {"tile": [(16, 8), (32, 8), (64, 16)], "limit": [None, 2]}
    options = {"store": tmp_path / "results.db", "name": "tiles", "retime_rounds": 0}

    def measure(tile, limit):
        assert type(tile) is tuple
        return 1000 / tile[0] + (limit is not None)

    for _ in range(2):
        result = tilewise.tune(measure, space, "tile[0] * tile[1] < 1024", **options)
        assert result.best.configuration == {"tile": (32, 8), "limit": None}
        assert [each.status for each in result.evaluations] == ["ok"] * 4


def through_a_helper(settings):
    return (lambda key: settings[key])("bl" + "ock".strip()) * settings["unroll"] <= 512


@pytest.mark.parametrize(
    "constraint",
    [
        lambda block, unroll: block * unroll <= 512,
        lambda p: p["block"] * p["unroll"] <= 512,
        lambda **p: p["block"] * p["unroll"] <= 512,
        through_a_helper,
    ],
)
def test_a_function_constrains_as_its_expression_does(constraint):
    def tried(constraints):
        result = tilewise.tune(cost, SPACE, constraints, strategy="exhaustive", retime_rounds=0)
        return sorted(tuple(each.configuration.values()) for each in result.evaluations)

    assert tried([constraint, "unroll != 2"]) == tried([LIMIT, "unroll != 2"])


def test_a_function_constrains_a_space_that_is_too_large_to_list():
    space = {"x": tilewise.Real(0, 1), "y": tilewise.Real(0, 1)}
    result = tilewise.tune(lambda x, y: 3 - x - y, space, lambda p: p["x"] + p["y"] < 1, budget=20)
    assert all(2 < each.metrics["time"] <= 3 for each in result.evaluations)
    with pytest.raises(KeyError, match="z"):
        tilewise.tune(lambda x, y: 1, space, lambda p: p["z"])


def test_has_the_commands_metrics_repeats_and_files(tmp_path):
    calls = []

    def measure(block, unroll, mode):
        calls.append(block)
        if unroll == 8:
            raise MemoryError("<too many>")
        return cost(block, unroll, mode) * (100 if len(calls) % 3 == 0 else 1)

    files = {
        "report": tmp_path / "r.html",
        "output": tmp_path / "o.json",
        "winner": tmp_path / "w.h",
    }
    result = tilewise.tune(
        measure,
        SPACE,
        LIMIT,
        strategy="exhaustive",
        repeats=3,
        metrics={
            "rate": lambda p: 8 / p["time"],
            "twice": "2 * rate",
            "sum": lambda rate, block: rate + block,
        },
        objectives="max:rate",
        default={"block": 32, "unroll": 3, "mode": "plain"},
        **files,
    )
    assert result.best.metrics == {"time": 1, "rate": 8, "twice": 16, "sum": 136}
    assert result.gain == 5
    assert "#define block 128" in files["winner"].read_text()
    page = files["report"].read_text()
    for part in [
        "Gain over the default",
        "5.00×",
        "Each parameter",
        "Each failure",
        "&lt;too many&gt;",
    ]:
        assert part in page
    assert page.split("Each parameter")[1].split("<h")[0].count("<svg") == len(SPACE)
    replayed = tilewise.tune(tilewise.Replay(files["output"]), strategy="exhaustive")
    assert replayed.best.configuration == result.best.configuration
    files["report"].write_text("my notes")
    with pytest.raises(ValueError, match="would be overwritten"):
        tilewise.tune(cost, SPACE, report=files["report"])


@pytest.mark.parametrize("strategy", ["auto", "exhaustive"])
def test_the_default_is_always_timed(strategy):
    options = {"default": {"x": 999}, "budget": 3, "strategy": strategy}
    result = tilewise.tune(lambda x: x + 1, {"x": range(1000)}, **options)
    assert len(result.evaluations) == 3
    assert result.gain == 1000 / result.best.metrics["time"]
    if strategy == "auto":
        assert tilewise.tune(lambda x: 1000 - x, {"x": range(1000)}, **options).gain == 1


def test_a_search_learns_from_a_kernels_resources():
    def measure(a, b, c, reports):
        occupancy = 100 * 2 ** -((a + b + c) / 3)
        resources = {"registers": 32, "shared_bytes": 0, "occupancy": occupancy}
        return {"time": 1 + abs(a + b + c - 11) + abs(a - b) / 20, **(resources if reports else {})}

    def total_time(reports):
        space = {"a": range(1, 8), "b": range(1, 8), "c": range(1, 8), "reports": [reports]}
        results = [tilewise.tune(measure, space, budget=16, seed=seed) for seed in range(12)]
        return sum(row["time"] for result in results for row in result.records())

    assert total_time(True) < total_time(False)


def misbehave(x):
    if x == 1:
        time.sleep(60)
    if x == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"time": x, "process": os.getpid()}


@pytest.mark.skipif(not tilewise._core.is_cuda_unused(), reason="a spawned worker starts slowly")
def test_workers_outlive_a_hang_and_a_crash():
    result = tilewise.tune(misbehave, {"x": range(1, 7)}, timeout=2, workers=2, retime_rounds=0)
    statuses = {row["x"]: row["status"] for row in result.records() if row["status"] != "ok"}
    assert statuses == {1: "timeout", 2: "crash"}
    assert result.best.configuration == {"x": 3}
    assert result.best.metrics["process"] != os.getpid()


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
        ((cost, {"x": [print]}), {}, TypeError, "x has the value <built-in"),
        ((cost, {"x": []}), {}, ValueError, "x"),
        ((cost, SPACE, "blok > 1"), {}, ValueError, "blok"),
        ((cost, SPACE, [3]), {}, TypeError, "expected a string"),
        ((cost, SPACE, lambda block, blok: True), {}, ValueError, "takes 'blok'"),
        ((cost, SPACE), {"default": {"block": 32}}, ValueError, "no value for 'unroll'"),
        ((cost, SPACE), {"cache": "cold"}, ValueError, "cache= is for kernels"),
        ((cost, SPACE), {"repeats": 0}, ValueError, "repeats is 0"),
        ((cost, SPACE), {"budgett": 3}, TypeError, "budgett"),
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
