"""A configuration that skips its work, or is timed or ranked wrongly, must not win."""

import json
from pathlib import Path

import pytest
from harness import search, tilewise, winner, write_json, write_spec


@pytest.mark.parametrize(
    ("line", "milliseconds"),
    [
        ("Time: {x} ms", 2),
        ("Elapsed time: {x}.5 s", 2500),
        ("time: {x}00 usec", 0.2),
        ("kernel took {x} seconds", 2000),
        ("Setup time: 9 s; kernel time: {x} ms", 2),
    ],
)
def test_a_printed_time_is_the_time(line, milliseconds):
    result = search(write_spec({"Run": ["echo", line]}, x=[2, 3]))
    assert result["best"]["metrics"]["time"] == pytest.approx(milliseconds)


@pytest.mark.parametrize("line", ["time: {x} ticks", "copy time: 1 ms, kernel time: {x} ms"])
def test_a_doubtful_time_stops_the_search_unless_it_decides_nothing(line):
    command = {"Run": f"echo '{line}'; echo bytes: {{x}}"}
    spec = write_spec(command, x=[2, 3])
    assert "cannot tell the time" in tilewise("tune", spec, status=2).stderr
    assert winner(spec, "--objective", "bytes") == {"x": 2}
    assert search(write_spec({**command, "Metrics": {"time": "wall"}}, x=[2]))["best"]


@pytest.mark.parametrize("silent", [1, 3])
def test_a_run_that_prints_no_time_is_not_ranked_by_the_wall_clock(silent):
    spec = write_spec({"Run": f"test {{x}} = {silent} || echo time: {{x}} min"}, x=[1, 2, 3])
    assert search(spec)["failures"] == {"runtime_error": 1}
    assert winner(spec) == {"x": 2 if silent == 1 else 1}


@pytest.mark.parametrize("objective", ["time", "min:product", "latency"])
def test_a_time_of_zero_or_less_is_a_failure(objective):
    name = "latency" if objective == "latency" else "time"
    spec = write_spec({"Run": f"echo {name}: {{ms}}"}, ms=["0.41", "0.000", "0.37", "-1"])
    options = ("--metric", "product=2*time", "--objective", objective)
    assert winner(spec, *options) == {"ms": "0.37"}


def test_a_replayed_time_of_zero_is_a_failure():
    results = [{"time": time, "parameters": {"x": x}} for x, time in enumerate([2, 0, 1])]
    result = search("--replay", write_json("results.json", {"results": results}))
    assert result["best"]["configuration"] == {"x": 2}
    assert result["failures"] == {"runtime_error": 1}


def test_a_direction_is_never_guessed():
    spec = write_spec(
        {"Run": "for m in speedup accuracy loss score; do echo $m: {x}; done"}, x=[1, 2]
    )
    for objective, best in {"speedup": 2, "accuracy": 2, "loss": 1, "max:score": 2}.items():
        assert winner(spec, "--objective", objective) == {"x": best}
    refusal = tilewise("tune", spec, "--objective", "score", status=2).stderr
    assert "min:score or max:score" in refusal
    general = {"General": {"Objective": "score", "Minimize": False}}
    assert winner(write_json(spec, json.loads(Path(spec).read_text()) | general)) == {"x": 2}


def test_no_output_replaces_a_source():
    Path("run.sh").write_text("echo time: $1")
    spec = write_spec({"Run": ["sh", "run.sh", "{x}"]}, x=[1])
    assert "is an input" in tilewise("tune", spec, "--winner", "run.sh", status=2).stderr
    assert Path("run.sh").read_text() == "echo time: $1"


@pytest.mark.usefixtures("tracing")
def test_no_output_replaces_a_file_that_the_command_reads():
    Path("cost.txt").write_text("time: 1")
    spec = write_spec({"Run": "cat cost.txt # {x}"}, x=[1])
    assert "is an input" in tilewise("tune", spec, "--report", "cost.txt", status=2).stderr
    assert Path("cost.txt").read_text() == "time: 1"


def kernel_spec(body, values=(0, 1), y=(), x=(), **section):
    """`k` has this body, and `plain` scales x by SCALE."""
    head = "(__global float* y, __global const float* x) { const int i = get_global_id(0);"
    source = f"__kernel void k{head} {body} }}\n__kernel void plain{head} y[i] = x[i] * SCALE; }}"
    Path("k.cl").write_text(source)
    vector = {"Type": "float", "MemoryType": "Vector", "Size": 256}
    kernel = {
        "Language": "OpenCL",
        "KernelFile": "k.cl",
        "KernelName": "k",
        "Constants": {"SCALE": 1e-7},
        "LocalSize": {"X": "8"},
        "GlobalSize": {"X": "256"},
        "Arguments": [
            {"Name": "y", **vector, "AccessType": "WriteOnly", **dict(y)},
            {"Name": "x", **vector, "AccessType": "ReadOnly", **dict(x)},
        ],
        "ReferenceKernel": {"KernelName": "plain"},
        **section,
    }
    parameter = {"Name": "V", "Type": "int", "Values": list(values), "Default": values[-1]}
    space = {"TuningParameters": [parameter]}
    return write_json("spec.json", {"ConfigurationSpace": space, "KernelSpecification": kernel})


RANDOM = {"FillType": "Random"}
# 1 writes nothing, 2 only zeros, and 3 only half.
SHIRKERS = "if (V == 0 || (V == 3 && i % 2)) y[i] = x[i] * SCALE; if (V == 2) y[i] = 0;"


@pytest.mark.usefixtures("opencl")
class TestKernels:
    @pytest.mark.parametrize(
        ("y", "x"), [({}, RANDOM), ({}, {}), ({"AccessType": "ReadWrite"}, RANDOM)]
    )
    def test_skipped_work_is_a_wrong_answer(self, y, x):
        result = search(kernel_spec(SHIRKERS, range(4), y, x), "--retime", 0)
        assert result["best"]["configuration"] == {"V": 0}
        assert result["failures"] == {"wrong_answer": 3}

    def test_a_check_that_nothing_could_fail_is_refused(self):
        spec = kernel_spec(SHIRKERS, y={"AccessType": "ReadWrite"})
        assert "writes nothing would pass" in tilewise("tune", spec, status=2).stderr
        reference = {"KernelName": "plain", "AbsoluteTolerance": 1e-3}
        spec = kernel_spec(SHIRKERS, x=RANDOM, ReferenceKernel=reference)
        assert "only zeros would pass" in tilewise("tune", spec, status=2).stderr

    def test_a_kernel_may_add_to_a_stated_fill(self):
        spec = kernel_spec("y[i] += x[i] * SCALE;", [0], {"FillValue": 0}, RANDOM)
        assert winner(spec, "--retime", 0) == {"V": 0}

    def test_a_reference_that_covers_part_of_the_output_is_refused(self):
        body = "for (int j = i * V; j < (i + 1) * V; ++j) y[j] = x[j] * SCALE;"
        tiled = {"values": [2, 4], "x": RANDOM, "GlobalSize": {"X": "256 // V"}}
        refusal = tilewise("tune", kernel_spec(body, **tiled), status=2).stderr
        assert "covers only part of the output" in refusal
        reference = {"KernelName": "plain", "GlobalSize": {"X": "256"}, "LocalSize": {"X": "8"}}
        spec = kernel_spec(body, **tiled, ReferenceKernel=reference)
        assert search(spec, "--retime", 0)["failures"] == {}

    @pytest.mark.usefixtures("tracing")
    def test_a_header_named_by_a_macro_is_an_input(self):
        body = '\n#define HEADER "right.h"\n#include HEADER\ny[i] = RIGHT ? x[i] * SCALE : 1;'
        spec = kernel_spec(body, x=RANDOM)
        Path("right.h").write_text("#define RIGHT (V == 0)")
        assert winner(spec, "--retime", 0) == {"V": 0}
        assert search(spec, "--retime", 0)["resumed"] == 2
        Path("right.h").write_text("#define RIGHT 1")
        result = search(spec, "--retime", 0)
        assert (result["resumed"], result["failures"]) == (0, {})
