"""Searches of many sizes, and their dispatch tables, from Python and from the command."""

import csv
import gzip
import io
import json
import math
import pickle
import random
import subprocess
from pathlib import Path

import pytest

import tilewise

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(tilewise._core.__file__).parent / "tilewise"
SPACE = {"tile": [2**i for i in range(10)], "unroll": [1, 2, 4, 8], "mode": ["plain", "fast"]}
SIZES = [64, 256, 1024, 4096, 16384]


def cost(n, tile, unroll, mode):
    """The best tile is the square root of the size."""
    misfit = math.log2(tile / math.sqrt(n)) ** 2
    return n * (1 + 0.1 * misfit + 0.1 * abs(math.log2(unroll) - 2) + 0.3 * (mode == "plain"))


def tune(path=None, constraints=(), sizes=SIZES, **options):
    options = {"budget": 60, "retime_rounds": 0, "table": path, **options}
    return tilewise.tune_sizes(cost, SPACE, constraints, sizes={"n": sizes}, **options)


@pytest.fixture(scope="module")
def table_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.json"
    tune(path)
    return path.read_text()


def test_sizes_share_a_budget_and_learn_from_each_other():
    results = tune()
    assert sum(len(each.result.evaluations) for each in results) == 60
    assert [each.choice.metrics["time"] for each in results] == SIZES


@pytest.mark.parametrize("strategy", ["random", "gp-ei", "exhaustive"])
def test_any_strategy_tunes_sizes(strategy):
    results = tune(strategy=strategy, budget=50)
    assert [len(each.result.evaluations) for each in results] == [10] * 5


def test_the_same_search_resumes_without_new_configurations(tmp_path):
    options = {"store": tmp_path / "results.db", "name": "cost"}
    first = tune(**options)
    assert [each.result.evaluations for each in tune(**options)] == [
        each.result.evaluations for each in first
    ]


def test_a_table_answers_between_sizes_and_refuses_beyond_them(table_text, tmp_path):
    path = tmp_path / "table.json"
    path.write_text(table_text)
    table = tilewise.Table(path)
    assert table.lookup(n=1024) == {"tile": 32, "unroll": 4, "mode": "fast"}
    for n in [40, 100, 700, 3000, 9000, 30000]:
        assert cost(n, **table.lookup(n=n)) < 1.11 * n
    for n in [31, 32769, 0, -5, math.nan, "many", None]:
        assert table.get(n=n) is None
        with pytest.raises(tilewise.InputError, match="answers from 32 to 32768"):
            table.lookup(n=n)
    assert tilewise.Table(path, extrapolate=True).lookup(n=1e9)["tile"] == 128
    with pytest.raises(TypeError, match="the table takes n"):
        table.lookup(m=5)
    with pytest.raises(tilewise.InputError, match="not for 'NVIDIA A100'"):
        tilewise.Table(path, device="NVIDIA A100")


def test_damage_never_changes_an_answer(table_text, tmp_path):
    path = tmp_path / "table.json"

    def answers(text):
        path.write_text(text)
        table = tilewise.Table(path)
        return [table.get(n=int(1.3**i)) for i in range(45)]

    whole = answers(table_text)
    assert (
        answers(json.dumps(json.loads(table_text), sort_keys=True, indent=3).replace("\n", "\r\n"))
        == whole
    )
    chance = random.Random(0)
    refusals = 0
    for _ in range(300):
        at = chance.randrange(len(table_text))
        rest = chance.choice(["", table_text[at + 1 :], table_text[at + 1 :]])
        try:
            assert answers(table_text[:at] + chance.choice('019,"]x') + rest) == whole
        except tilewise.InputError:
            refusals += 1
    assert refusals > 250
    with pytest.raises(tilewise.InputError, match=r"version 2.*upgrade"):
        answers(table_text.replace('"tilewise_table": 1', '"tilewise_table": 2'))


@pytest.mark.parametrize("broken", [64, 1000, 1024, 2048])
def test_a_table_has_no_answer_where_nothing_worked(broken, tmp_path):
    def measure(n, x):
        assert n != broken
        return x

    sizes = [64, 1000, 1024, 2048]
    with pytest.warns(RuntimeWarning, match="no configuration worked at"):
        tilewise.tune_sizes(measure, {"x": [1, 2]}, sizes={"n": sizes}, table=tmp_path / "t.json")
    table = tilewise.Table(tmp_path / "t.json")
    assert [table.get(n=n) for n in sizes] == [None if n == broken else {"x": 1} for n in sizes]
    assert table.get(n=80) == (None if broken == 64 else {"x": 1})
    assert table.get(n=3000) == (None if broken == 2048 else {"x": 1})


def test_sizes_come_from_a_data_frame_and_a_table_survives_pickling(tmp_path):
    sizes = pytest.importorskip("pandas").DataFrame({"n": [2, 8], "kind": ["a", "b"]})
    path = tmp_path / "t.json"
    tilewise.tune_sizes(lambda n, kind, x: 1 + abs(x - n), {"x": [2, 8]}, sizes=sizes, table=path)
    table = pickle.loads(pickle.dumps(tilewise.Table(path, extrapolate=True)))
    assert table.lookup(n=999, kind="b") == {"x": 8}


def test_a_function_that_ignores_the_sizes_gets_a_warning():
    with pytest.warns(RuntimeWarning, match=r"takes none of the sizes \(N\)"):
        tilewise.tune_sizes(lambda x, n=64: x * n, {"x": [1, 2]}, sizes={"N": [1, 2]})


def test_a_replay_can_start_from_its_familys_model(tmp_path):
    data, times, store = ROOT / "models/data/triton", tmp_path / "times.csv", tmp_path / "times.db"
    with gzip.open(data / "train_times.csv.gz", "rt") as file:
        rows = [row for row in csv.reader(file) if row[3] != "row"][:2000]
    times.write_text("".join(",".join(row) + "\n" for row in rows))
    files = [times, "--candidates", data / "candidates.csv", "--store", store]
    subprocess.run([COMMAND, "import", *files], check=True, capture_output=True)
    sizes = [dict(zip("mnk", map(int, row), strict=False)) for row in rows[1::400]]

    def total(forecast):
        results = tilewise.tune_sizes(tilewise.Replay(store, forecast), sizes=sizes, budget=10)
        return math.prod(each.choice.metrics["time"] for each in results)

    assert total(forecast=True) < total(forecast=False)


def test_only_a_familys_replay_has_a_forecast(tmp_path):
    tune(store=tmp_path / "own.db", name="own")
    with pytest.raises(tilewise.InputError, match="no analytical model of 'own'"):
        tilewise.tune_sizes(tilewise.Replay(tmp_path / "own.db", True), sizes={"n": SIZES})


def test_a_table_of_version_1_opens():
    table = tilewise.Table(ROOT / "tests/faults/formats/table-1.json", device="Example GPU")
    assert table.lookup(n=1024) == {"tile": 32, "unroll": 4, "mode": "fast"}
    assert table.lookup(n=1000)["tile"] == 8


def test_a_table_keeps_other_devices_and_sizes_and_spares_other_files(tmp_path):
    path = tmp_path / "table.json"
    path.write_text((ROOT / "tests/faults/formats/table-1.json").read_text())
    with pytest.raises(tilewise.InputError, match="is for 'Example GPU', not for this machine's"):
        tilewise.Table(path)
    tune(path, sizes=[64, 256], budget=20)
    tune(path, sizes=[4096, 16384], budget=20)
    assert sorted(size["n"] for size, _ in tilewise.Table(path).entries) == [64, 256, 4096, 16384]
    assert tilewise.Table(path, device="Example GPU").lookup(n=1024)["tile"] == 32
    path.write_text("my notes")
    with pytest.raises(tilewise.InputError, match="no dispatch table"):
        tune(path)
    assert path.read_text() == "my notes"


def test_few_configurations_serve_all_sizes(tmp_path):
    results = tune(tmp_path / "few.json", most_configurations=2, budget=80)
    assert sum(len(each.result.evaluations) for each in results) <= 80
    assert len(tilewise.Table(tmp_path / "few.json").configurations) == 2
    for each in results:
        assert each.share_of_best == each.result.best.metrics["time"] / each.choice.metrics["time"]
        assert each.choice.metrics["time"] <= 1.1001 * each.size["n"]


def compiled_answers(header, calls):
    """What the header's `lookup` gives for each list of arguments."""
    lines = "".join(f"show({header.stem}::lookup({call}));" for call in calls)
    program = f"""#include "{header}"
        extern "C" int printf(const char*, ...);
        void show({header.stem}::Answer answer) {{
            printf("%d\\n", answer ? answer->tile : -int(answer.status));
        }}
        int main() {{ {lines} }}"""
    options = ["-std=c++17", "-nostdinc", "-Wall", "-Wextra", "-Werror", "-xc++", "-"]
    subprocess.run(
        ["c++", *options, "-o", header.with_suffix("")], input=program, text=True, check=True
    )
    return [int(line) for line in subprocess.check_output([header.with_suffix("")]).split()]


def test_the_header_agrees_with_python_and_both_heed_the_constraints(tmp_path):
    kinds = ["half", 'a "kind"\\']
    header = tmp_path / "tiles.h"
    tilewise.tune_sizes(
        lambda n, m, kind, **at: (
            cost(n * (1 + 3 * (kind == "half")), at["tile"], 4, at["class"]) + m
        ),
        {
            "tile": SPACE["tile"][1:],
            "class": ["plain", "fast"],
            "pair": [(1, 2), (3, 4)],
            "limit": [None, 0.5],
        },
        ["n % tile == 0", "kind != 'half' or ceil(m / tile) ** 2 >= min(m, 4) or tile in (2, 4)"],
        sizes={"n": [64, 1024, 4096], "m": [8, 512], "kind": kinds},
        budget=150,
        retime_rounds=0,
        table=[header, tmp_path / "tiles.json"],
    )
    table = tilewise.Table(header)
    assert table.entries == tilewise.Table(tmp_path / "tiles.json").entries
    chance = random.Random(1)
    sizes = [size for size, _ in table.entries] + [
        {
            "n": chance.randrange(1, 40) << chance.randrange(9),
            "m": chance.randrange(1, 1200),
            "kind": chance.choice([*kinds, "other"]),
        }
        for _ in range(200)
    ]
    answers = [table.get(**size) for size in sizes]
    assert sum(answer is not None for answer in answers) > 60
    assert all(
        size["n"] % answer["tile"] == 0
        for size, answer in zip(sizes, answers, strict=True)
        if answer
    )
    calls = [", ".join(map(json.dumps, [table.device, *size.values()])) for size in sizes]
    *compiled, elsewhere = compiled_answers(header, [*calls, '"another", 64, 8, "half"'])
    assert [max(tile, 0) for tile in compiled] == [
        answer["tile"] if answer else 0 for answer in answers
    ]
    assert elsewhere == -4


def test_a_factory_makes_each_sizes_kernel(tmp_path):
    np = pytest.importorskip("numpy")

    def kernel_for(n):
        source = "void fill(int* y, int n) { for (int i = 0; i < n / step * step; ++i) y[i] = 1; }"
        return tilewise.Kernel(
            source,
            "fill",
            [np.zeros(n, np.int32), n],
            expected=[np.ones(n, np.int32)],
            language="C",
        )

    results = tilewise.tune_sizes(
        kernel_for, {"step": [2, 3]}, sizes={"n": [8, 9]}, retime_rounds=0, repeats=1
    )
    assert [each.choice.configuration for each in results] == [{"step": 2}, {"step": 3}]


@pytest.fixture
def command(tmp_path):
    """Runs `tilewise tune` in a folder whose spec.json prints a time that depends on a file."""
    (tmp_path / "slowdown").write_text("1")
    specification = {
        "ConfigurationSpace": {
            "TuningParameters": [{"Name": "x", "Type": "int", "Values": [1, 2, 4]}],
            "Conditions": ["x <= N"],
        },
        "CommandSpecification": {
            "Constants": {"N": 4, "K": 0},
            "Run": "read s <slowdown; n={N}; x={x}; k={K}; "
            "echo time: $((100 + (n - x) * (n - x) * (n > 2 ? s : 1) + k))",
        },
    }
    (tmp_path / "spec.json").write_text(json.dumps(specification))

    def run(line, status=0):
        words = [COMMAND, "tune", "--store", "results.db", "--retime", "0", *line.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status == 2 else done.stdout

    return run


def test_the_command_tunes_sizes_and_finds_stale_entries(command, tmp_path):
    summary = command(
        "spec.json --constant N=2,8 --table out/t.json --most-configurations 1 "
        "--report r.html --repeats 1"
    )
    assert "Keeping 1 configuration loses 7.4% on average, and 14.7% at worst, at N=8." in summary
    assert "N=8" in (tmp_path / "r.html").read_text()

    def check(status):
        rows = csv.DictReader(io.StringIO(command("--check out/t.json --format csv", status)))
        return {row["N"]: row["status"] for row in rows}

    assert check(0) == {"2": "ok", "8": "ok"}
    (tmp_path / "slowdown").write_text("3")
    assert check(1) == {"2": "ok", "8": "stale"}
    (tmp_path / "slowdown").unlink()
    (tmp_path / "spec.json").write_text(
        (tmp_path / "spec.json").read_text().replace("[1, 2, 4]", "[1, 4]")
    )
    assert check(1) == {"2": "stale", "8": "stale"}


def test_the_command_reads_a_table_of_problems(command, tmp_path):
    (tmp_path / "sizes.csv").write_text(
        "\ufeffMy sizes\r\nlayer;n;k\r\nup;2;0\r\n\r\ndown;4.0;7\r\nagain;2;0\r\n"
    )
    sizes = json.loads(command("spec.json --problems sizes.csv --format json --repeats 1"))["sizes"]
    assert [(each["size"], each["choice"]["metrics"]["time"]) for each in sizes] == [
        ({"N": 2, "K": 0}, 100),
        ({"N": 4, "K": 7}, 107),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("spec.json --constant n=1,2", "has no constant 'n'"),
        ("spec.json --constant N", "NAME=VALUES"),
        ("spec.json --constant N=2,4 --budget 1", "at least one evaluation for each"),
        ("spec.json --constant N=2,4 --winner w.h", "write a table instead"),
        ("spec.json --constant N=2,4 --table spec.json", "no dispatch table"),
        ("spec.json --constant N=0", "the space is empty"),
        ("--check spec.json", "no dispatch table"),
        ("spec.json --compile-only", "nothing to compile"),
    ],
)
def test_the_command_refuses(command, line, message):
    assert message in command(line, 2)
