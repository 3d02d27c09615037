"""Studies that are started, filled in by hand, extended and compared, as a user would."""

import fcntl
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import TILEWISE, csv_rows, names_in, tilewise, write_json

SCRIPT = """#!/bin/sh
echo "$*" >>calls
for out; do :; done
awk "BEGIN { a = $1; b = $2; c = $3; noise = $(wc -l <calls) * 37 % 11 / 200;
  print \\"{\\\\\\"y\\\\\\": \\" (TRUTH) + noise \\"}\\" }" >"$out"
"""
BOWL = "20 - 3 * (a - 0.4) ^ 2 - 2 * (b + 0.3) ^ 2 - (c - 0.2) ^ 2"


def write_study(truth=None, responses=("y",), levels=(-1, 1), more=None, **settings):
    if truth:
        Path("test.sh").write_text(SCRIPT.replace("TRUTH", truth))
        Path("test.sh").chmod(0o755)
        settings["test_script"] = "./test.sh"
    study = {
        "factors": [{"name": name, "type": "continuous", "levels": levels} for name in "abc"],
        "responses": [{"name": name, "optimize": "maximize"} for name in responses],
        "runner": {"arg_style": "positional"},
        "settings": settings,
    }
    write_json("config.json", study | (more or {}))


def doe(verb, *arguments, status=0):
    return tilewise("doe", verb, "--config", "config.json", *arguments, status=status)


def table(verb, *arguments):
    return csv_rows(doe(verb, *arguments, "--format", "csv").stdout)


def effects(*arguments):
    return {row["term"]: float(row["effect"] or "nan") for row in table("analyze", *arguments)}


def results():
    return {file.name: file.read_text() for file in Path("results").glob("run_*.json")}


def typed(text, *arguments):
    command = [TILEWISE, "doe", "record", "--config", "config.json", *arguments]
    return subprocess.run(command, input=text, text=True, capture_output=True)


def test_a_fraction_grows_into_a_response_surface():
    write_study(BOWL + " + 2 * a * b", operation="fractional_factorial")
    doe("run")
    for kind in ["fold_over", "center_points", "star_points"]:
        before = results()
        added = table("augment", "--type", kind)
        assert int(added[0]["run"]) == len(before) + 1
        assert "missing" in doe("analyze", status=2).stderr
        subprocess.run(["./run_experiments_augmented.sh"], check=True)
        assert before.items() <= results().items()
        if kind == "fold_over":
            found = effects()
            assert (found["a:b"], found["c"]) == pytest.approx((4, 0.8), abs=0.1)
        if kind == "center_points":
            assert effects()["(curvature)"] == pytest.approx(6, abs=0.1)
    assert len(Path("calls").read_text().splitlines()) == len(results()) == 4 + 4 + 3 + 9
    found = effects()
    assert [found[f"{name}^2"] for name in "abc"] == pytest.approx([-6, -4, -2], abs=0.15)
    best = table("optimize")[-1]
    assert [float(best[name]) for name in "abc"] == pytest.approx([0.36, -0.12, 0.2], abs=0.03)


@pytest.mark.parametrize("done_first", [False, True])
def test_added_runs_outlast_other_commands_and_harmless_edits(done_first):
    write_study("a + b")
    if done_first:
        doe("run")
    doe("augment", "--type", "star_points", "--format", "py", "--output", "more.py")
    planned = table("info")
    subprocess.run([sys.executable, "more.py"], check=True)
    write_study("a + b", more={"constraints": ["a < 5"]})
    doe("run")
    assert table("info") == planned and len(results()) == 17
    write_study("a + b", more={"constraints": ["a < 5"]}, block_count=2)
    doe("run")
    assert table("info")[:17] == planned and len(results()) == 25
    assert effects()["a"] == pytest.approx(2, abs=0.05)


def test_an_older_script_does_not_drop_added_runs():
    write_study("a")
    doe("generate")
    doe("augment", "--type", "center_points")
    assert subprocess.run(["./run_experiments.sh"]).returncode == 2
    assert len(table("status")) == 11


def test_axial_runs_that_doehelper_added_can_be_made():
    write_study("a")
    points = [*itertools.product([-1, 1], repeat=3), (1.7, 0, 0)]
    runs = [
        {"run_id": i + 1, "block_id": 1 + i // 8, "factor_values": {"a": a, "b": b, "c": c}}
        for i, (a, b, c) in enumerate(points)
    ]
    metadata = {"n_blocks": 2, "augment_type": "star_points"}
    matrix = {"factor_names": list("abc"), "operation": "full_factorial", "metadata": metadata}
    Path("results").mkdir()
    write_json("results/design_matrix.json", matrix | {"runs": runs})
    doe("augment", "--type", "center_points")
    doe("run")
    assert [row["a"] for row in table("export-data")[8:]] == ["1.7", "0", "0", "0"]


def test_an_addition_is_undone_only_before_its_results():
    write_study("a")
    doe("run")
    order = Path("results/order.json").read_text()
    doe("augment", "--type", "d_optimal", "--dry-run")
    assert Path("results/order.json").read_text() == order
    doe("augment", "--type", "d_optimal")
    doe("augment", "--undo")
    assert Path("results/order.json").read_text() == order
    assert "nothing to undo" in doe("augment", "--undo", status=2).stderr
    doe("next-batch")
    doe("record", "--run", 10, "--value", "y=1")
    assert "so they stay" in doe("next-batch", "--undo", status=2).stderr


def test_a_stray_result_is_not_given_to_a_new_run():
    write_study("a")
    doe("run")
    write_json("results/run_9.json", {"y": 99})
    assert "run_9.json is past" in doe("augment", "--type", "fold_over", status=2).stderr


def test_nothing_writes_into_a_study_that_is_running():
    write_study("a")
    doe("run")
    folder = os.open("results", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_SH)
    for command in [("augment", "--type", "fold_over"), ("next-batch",), ("record", "--run", 1)]:
        assert "let it finish" in doe(*command, status=2).stderr
    assert "8 of 8" in doe("status").stdout
    os.close(folder)


def test_a_study_of_the_first_version_can_be_extended():
    shutil.copytree(Path(__file__).parent / "formats/study-1", ".", dirs_exist_ok=True)
    shutil.copy("study.json", "config.json")
    before = table("export-data")
    assert "4 of 4" in doe("status").stdout
    doe("augment", "--type", "fold_over")
    assert table("export-data") == before
    assert effects("--partial")["tile"] == pytest.approx(-224)


def test_a_worksheet_fixes_the_order_that_results_are_recorded_in():
    write_study()
    sheet = table("export-worksheet", "--seed", 42)
    for row in sheet:
        doe("record", "--run", row["run"], "--value", f"y={10 * int(row['b'])}")
    assert effects()["b"] == 20
    shutil.rmtree("results")
    doe("export-worksheet")
    assert "handed out with seed 0" in doe("export-worksheet", "--seed", 1, status=2).stderr
    write_study(levels=(-1, 2))
    assert "handed out with another design" in doe("record", "--run", 1, status=2).stderr


def test_recording_never_loses_a_value():
    write_study(responses=("y", "z"))
    doe("record", "--run", 1, "--value", "y=1.5")
    assert table("status")[0]["status"] == "incomplete"
    doe("record", "--run", 1, "--value", "z=2")
    assert "--replace" in doe("record", "--run", 1, "--value", "y=3", status=2).stderr
    write_json("results/run_1.json", {"y": 1.5, "z": 2, "other": 7})
    doe("record", "--run", 1, "--value", "y=3", "--replace")
    assert json.loads(results()["run_1.json"]) == {"y": 3, "z": 2, "other": 7}
    assert json.loads(Path("results/replaced_1.2.json").read_text())["y"] == 1.5
    Path("results/run_2.json").write_text('{"y": 4')
    assert table("status")[1]["status"] == "damaged"
    assert "puts that file aside" in doe("record", "--run", 2, "--value", "y=4", status=2).stderr
    doe("record", "--run", 2, "--value", "y=4", "--replace")
    assert Path("results/replaced_2.1.json").read_text() == '{"y": 4'


def test_typed_results_are_kept_up_to_a_slip():
    write_study(responses=("y", "z"))
    done = typed("1\n2\n\n\n3\n4\n5,5\n", "--run", "all")
    assert done.returncode == 2 and "'5,5'" in done.stderr
    assert [row["z"] for row in table("status")[:4]] == ["2", "", "4", ""]
    assert typed("7\n8\n9", "--run", "all").returncode == 0
    assert [row["y"] for row in table("status")[:5]] == ["1", "7", "3", "9", ""]


@pytest.mark.parametrize("form", ["csv", "tsv", "markdown"])
def test_a_filled_in_worksheet_is_read_and_not_overwritten(form):
    write_study()
    export = ("export-worksheet", "--format", form, "--output", "sheet")
    doe(*export)
    doe(*export)
    blank, filled = {"csv": (",,\n", ",7,\n"), "tsv": ("\t\t\n", "\t7\t\n")}.get(
        form, ("|  |  |\n", "| 7 |  |\n")
    )
    Path("sheet").write_text(text := Path("sheet").read_text().replace(blank, filled, 3))
    assert "which the results folder lacks" in doe(*export, status=2).stderr
    assert Path("sheet").read_text() == text
    assert "recorded 3 runs" in doe("record", "--data", "sheet").stderr
    assert "recorded 0 runs" in doe("record", "--data", "sheet").stderr
    doe(*export)
    assert [row["y"] for row in table("export-data")] == ["7"] * 3
    assert len(table("export-data", "--partial")) == 8


def test_a_sheet_of_another_order_records_nothing():
    write_study()
    doe("info", "--seed", 5, "--csv", "sheet.csv")
    Path("sheet.csv").write_text(Path("sheet.csv").read_text().replace(",\n", ",1\n"))
    assert "--seed" in doe("record", "--data", "sheet.csv", status=2).stderr
    assert not results()
    doe("record", "--data", "sheet.csv", "--seed", 5)
    assert len(results()) == 8


def test_rows_without_numbers_find_their_runs():
    write_study(block_count=2)
    rows = [f"{run['a']};{run['b']};{run['c']};{run['a']},5" for run in table("info")]
    Path("sheet.csv").write_text("\n".join(["A;B;C;Y", *sorted(rows)]))
    for _ in range(2):
        doe("record", "--data", "sheet.csv")
    doe("export-data", "--output", "data.csv")
    assert effects()["a"] == effects("--data", "data.csv")["a"] == 3
    assert "(blocks)" in effects("--data", "data.csv")


@pytest.mark.parametrize(
    "strategy", ["refine", "balanced", "model_guided", "bayesian", "multi_objective"]
)
def test_batches_close_in_on_the_peak_and_then_stop(strategy):
    more = {"adaptive": {"strategy": strategy, "batch_size": 6, "stopping_max_phases": 3}}
    write_study(BOWL, more=more | {"constraints": ["a + b < 1.5"]})
    doe("run")
    for _ in range(3):
        assert len(table("next-batch")) == 6
        assert "--partial" in doe("next-batch", status=2).stderr
        doe("run")
    assert "stopping_max_phases" in doe("next-batch").stderr
    runs = [{name: float(text) for name, text in row.items()} for row in table("export-data")]
    assert all(run["a"] + run["b"] < 1.5 and max(abs(run[x]) for x in "abc") <= 1 for run in runs)
    assert max(run["y"] for run in runs[:6]) < 17.5 < 19.5 < max(run["y"] for run in runs)


def test_compare_pairs_runs_by_their_settings():
    write_study("10 + a + b", replicates=2)
    doe("run", "--results-dir", "before", "--seed", 1)
    write_study("12 + a + 3 * b", replicates=2)
    doe("run", "--results-dir", "after", "--seed", 2)
    sessions = ("--baseline", "before", "--candidate", "after")
    for _ in range(2):
        done = doe("compare", *sessions, "--format", "json", "--csv", "out", "--html", "page.html")
    found = json.loads(done.stdout)
    [summary] = found["summary"]
    assert (summary["pairs"], summary["verdict"]) == (16, "better")
    assert summary["change"] == pytest.approx(2, abs=0.05)
    changes = {row["term"]: row for row in found["effects"]}
    assert changes["b"]["change"] == pytest.approx(4, abs=0.05) and changes["b"]["p_value"] < 1e-9
    assert changes["a"]["change"] == pytest.approx(0, abs=0.05)
    assert len(names_in("out")) == 3 and "<svg" in Path("page.html").read_text()
    assert table("compare", "--baseline", "before", "--candidate", "before")[0]["verdict"] == "same"
    assert "input" in doe("compare", *sessions, "--html", "after/order.json", status=2).stderr


@pytest.mark.parametrize("goal", ["screening", "response_surface", "optimization"])
@pytest.mark.parametrize("factors, categorical, budget", [(1, 0, 9), (3, 1, 12), (7, 0, 20)])
def test_a_new_study_keeps_to_its_budget(goal, factors, categorical, budget):
    outline = ("--factors", factors, "--categorical", categorical, "--budget", budget)
    choices = csv_rows(
        tilewise("doe", "suggest", *outline, "--goal", goal, "--format", "csv").stdout
    )
    [choice] = [choice for choice in choices if choice["suggested"] == "1"]
    tilewise("doe", "init", *outline, "--goal", goal)
    batches = json.loads(choice["adaptive"])
    later = batches.get("batch_size", 0) * batches.get("stopping_max_phases", 0)
    assert len(table("info")) + later == int(choice["runs"]) <= budget


def test_init_overwrites_nothing_and_invents_no_result():
    outline = ("doe", "init", "--factors", 2, "--budget", 4, "--with-test")
    tilewise(*outline)
    assert "write the experiment" in doe("run", status=1).stderr
    script = Path("test.py").read_text()
    line = 'raise NotImplementedError("write the experiment in measure()")'
    script = script.replace(line, 'return {"response_1": 5 * float(settings["factor_2"])}')
    Path("test.py").write_text(script)
    doe("run")
    assert effects()["factor_2"] == 5
    Path("config.json").unlink()
    assert "is there already" in tilewise(*outline, status=2).stderr
    assert Path("test.py").read_text() == script and not Path("config.json").exists()


def test_a_new_study_keeps_out_of_its_neighbours_results():
    for folder, value in [(".", 1), ("second", 2)]:
        tilewise("doe", "init", "--factors", 2, "--budget", 4, "--output-dir", folder)
        study = ("--config", f"{folder}/config.json")
        tilewise("doe", "record", *study, "--run", 1, "--value", f"response_1={value}")
    assert json.loads(results()["run_1.json"]) == {"response_1": 1}


def test_runs_that_a_kernel_cannot_take_are_not_added():
    tilewise("doe", "init", "--template", "cuda")
    os.chdir("cuda")
    Path("config.json").write_text(Path("config.json").read_text().replace("ordinal", "continuous"))
    assert "not among its values" in doe("augment", "--type", "star_points", status=2).stderr
    assert len(table("status")) == 48


def test_a_template_runs():
    assert "\nscript " in tilewise("doe", "init", "--list").stdout
    tilewise("doe", "init", "--template", "script")
    tilewise("doe", "run", "--config", "script/config.json")
    assert "22 of 22" in tilewise("doe", "status", "--config", "script/config.json").stdout


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("augment", "either --type"),
        ("augment --type fold_over --runs 3", "--runs is only for"),
        ("augment --type fold_over --factor d", "no factor is named 'd'"),
        ("augment --type star_points --distance 3", "would set 'a' to -1"),
        ("augment --type d_optimal --model quadratic --runs 2", "needs 4 more runs"),
        ("augment --type d_optimal --model a:b:c", "second order"),
        ("augment --type fold_over --output test.sh", "would be overwritten"),
        ("next-batch --strategy best", "expected one of refine"),
        ("record --run 9 --value y=1", "from 1 to 8"),
        ("record --run 1 --value y=nan", "expected a"),
        ("record --run 1 --value x=1", "no response is named 'x'"),
        ("power --sigma 0", "--sigma"),
        ("power --alpha 5", "--alpha"),
        ("power --power 80", "--power"),
        ("export-data --output results/run_1.json", "would be overwritten"),
        ("compare --baseline results --candidate nowhere", "nowhere"),
        ("optimize --steepest --multi", "cannot go with"),
    ],
)
def test_bad_requests_change_nothing(arguments, message):
    write_study("a", levels=(0, 1))
    doe("run")
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    assert message in doe(*arguments.split(), status=2).stderr
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before
