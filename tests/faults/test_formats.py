"""Each version of each stored format has a file in formats/, named KIND-VERSION, which opens whole.

The version after the last of them must be refused, so raising one fails here until it has its file.
The files' figures are invented. Never make them again: they stand for what users have kept.
"""

import contextlib
import json
import os
import re
import shutil
import sqlite3
from pathlib import Path

import pytest
from harness import FORMATS, csv_rows, stored, tilewise


def versions(kind):
    found = {int(file.stem.removeprefix(f"{kind}-")): file for file in FORMATS.glob(f"{kind}-*")}
    return [found[version] for version in range(1, max(found) + 1)]


def each_version(kind):
    return pytest.mark.parametrize("file", versions(kind), ids=lambda file: file.stem)


def copy_of(file, name=None):
    copy = shutil.copytree if file.is_dir() else shutil.copy
    return Path(copy(file, name or file.name))


def raise_version(file, pattern):
    """The pattern matches what stands before the number."""
    raised, count = re.subn(
        rb"(%s)(\d+)" % pattern.encode(),
        lambda match: b"%s%d" % (match[1], int(match[2]) + 1),
        file.read_bytes(),
        count=1,
    )
    assert count == 1
    file.write_bytes(raised)


def assert_holds_the_blur(store):
    exported = json.loads(tilewise("export", "--store", store, "--format", "t4").stdout)
    expected = json.loads(versions("t4")[0].read_text())
    for document in (exported, expected):
        del document["metadata"]["tilewise"]["version"]
    assert exported == expected
    assert [row[3:5] for row in stored(store)] == [(0, "ok"), (0, "compile_error"), (1, "ok")]


@each_version("store")
def test_a_store(file):
    store = copy_of(file)
    assert_holds_the_blur(store)
    imported = tilewise("import", versions("t4")[0], "--store", store, "--format", "csv")
    assert csv_rows(imported.stdout)[0]["added"] == "0"


@each_version("t4")
def test_exported_results(file):
    tilewise("import", file, "--store", "db")
    assert_holds_the_blur("db")


@each_version("shard")
def test_a_shard(file):
    assert "these are missing: 1,3" in tilewise("merge", copy_of(file), "--store", "db").stderr
    rows = csv_rows(tilewise("export", "--store", "db").stdout)
    results = [(row["tile"], row["unroll"], row["time"]) for row in rows]
    assert results == [("16", "4", "928"), ("64", "1", "862"), ("128", "4", "704")]

    spec = versions("study")[0] / "spec.json"
    tilewise("tune", spec, "--strategy", "exhaustive", "--shard", "1/3", "--store", "db")
    assert "are missing: 3\n" in tilewise("merge", "db.shard-1-of-3", "--store", "db").stderr


def rank_by(model, status=0):
    Path("kernels.csv").write_text("\n".join((FORMATS / "timings.csv").read_text().split()[:4]))
    options = ("--family", "cutlass", "--candidates", "kernels.csv", "--top", 3, "--format", "csv")
    return tilewise("select", "512x1024x1024", "--model", model, *options, status=status)


@pytest.mark.parametrize("file", versions("forest") + versions("network"), ids=lambda f: f.stem)
def test_a_model(file):
    """It has learnt the order of timings.csv, which is not the analytical model's."""
    assert [pick["tile_n"] for pick in csv_rows(rank_by(file).stdout)] == ["64", "128", "32"]
    evaluation = tilewise("evaluate", FORMATS / "timings.csv", "--model", file, "--format", "csv")
    assert csv_rows(evaluation.stdout)[0]["mean"] == "0"


@each_version("study")
def test_a_study(file):
    os.chdir(copy_of(file))
    study = ("--config", "study.json")
    effects = csv_rows(tilewise("doe", "analyze", *study, "--format", "csv").stdout)
    found = {row["term"]: float(row["effect"]) for row in effects}
    assert found == pytest.approx({"tile": -224, "unroll": -30, "tile:unroll": 0})

    Path("results/run_4.json").unlink()
    assert tilewise("doe", "run", *study, "--dry-run").stdout == "run 4: tile=16 unroll=4\n"
    assert "with the device 'Example CPU'" in tilewise("doe", "run", *study, status=2).stderr


@each_version("device")
def test_a_device(file):
    tilewise("device", file, "--output", "again.json")
    then, now = json.loads(file.read_text()), json.loads(Path("again.json").read_text())
    assert then.pop("costs").items() <= now.pop("costs").items()
    assert {**now, "format": then["format"]} == then
    assert now["sms"] == 120


def install_winner(file):
    folder = Path(os.environ["XDG_DATA_HOME"], "tilewise/winners/NVIDIA-H100-80GB-HBM3")
    folder.mkdir(parents=True)
    return copy_of(file, folder / file.name)


def select_winners_problem():
    return tilewise("select", "100x960x2048", "--device", "h100", "--format", "csv")


@each_version("winner")
def test_a_winner(file):
    [saved] = csv_rows(install_winner(file).read_text())
    [pick] = csv_rows(select_winners_problem().stdout)
    del saved["format"], saved["us"]
    assert {**saved, "selector": "tuned"}.items() <= pick.items()


@pytest.mark.parametrize("kind", ["store", "shard"])
def test_a_newer_store_is_refused_and_left_alone(kind):
    store = copy_of(versions(kind)[-1])
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.execute(f"PRAGMA user_version = {len(versions(kind)) + 1}")
    before = store.read_bytes()
    for command in (("export", "--store"), ("merge",), ("import", versions("t4")[0], "--store")):
        assert "upgrade Tilewise" in tilewise(*command, store, status=2).stderr
    assert store.read_bytes() == before


def test_newer_exported_results_are_refused():
    raise_version(file := copy_of(versions("t4")[-1]), '"version":')
    assert "upgrade Tilewise" in tilewise("import", file, status=2).stderr


@pytest.mark.parametrize("kind", ["forest", "network"])
def test_a_newer_model_is_refused(kind):
    raise_version(file := copy_of(versions(kind)[-1]), "tilewise-ranker ")
    assert "upgrade Tilewise" in rank_by(file, status=2).stderr


@pytest.mark.parametrize("name", ["order.json", "experiment.json"])
def test_a_newer_study_is_refused(name):
    os.chdir(copy_of(versions("study")[-1]))
    raise_version(Path("results", name), '"version": ?')
    Path("results/run_4.json").unlink()
    assert "upgrade Tilewise" in tilewise("doe", "run", "--config", "study.json", status=2).stderr


def test_a_newer_device_is_refused():
    raise_version(file := copy_of(versions("device")[-1]), '"format": ')
    assert "needs a newer Tilewise" in tilewise("device", file, status=2).stderr


def test_a_newer_winner_is_passed_over_with_a_warning():
    raise_version(install_winner(versions("winner")[-1]), "\n")
    done = select_winners_problem()
    assert "upgrade Tilewise" in done.stderr
    assert csv_rows(done.stdout)[0]["selector"] != "tuned"
