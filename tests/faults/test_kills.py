"""`kill -9` at random moments. TILEWISE_KILLS sets how many each of the four jobs gets."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    TILEWISE,
    family,
    lines_of,
    names_in,
    run,
    start,
    stored,
    tilewise,
    use_stand_in_gpu,
    wait_until,
    write_json,
    write_script,
    write_spec,
)

KILLS = int(os.environ.get("TILEWISE_KILLS", "50"))
LEVELS = range(1, 9)
# A job writes only in `out`, and notes each run there as it starts. The `sleep` would stay for
# long, were a run orphaned.
BUILT_COMMAND = {
    "Build": "echo {x} > {dir}/x",
    "Run": "echo run {x} >> out/log; sleep 100 & read x < {dir}/x; echo time: $x",
}


class Tune:
    def __init__(self):
        outputs = ("--store", "out/db", "--output", "out/all.json", "--report", "out/page.html")
        self.arguments = ("tune", write_spec(BUILT_COMMAND, x=LEVELS), "--retime", 1, *outputs)

    def results(self):
        if Path("out/all.json").exists():
            assert len(json.loads(Path("out/all.json").read_text())["results"]) == len(LEVELS)
        if Path("out/page.html").exists():
            assert Path("out/page.html").read_text().endswith("</html>\n")
        return stored("out/db")


class Collect:
    arguments = ("collect", "64x64x64", "96x64x64", "--kernels", 20, "--store", "out/db")

    def results(self):
        return stored("out/db")


class DoeOfAScript:
    def __init__(self):
        study = {
            "factors": [{"name": "x", "type": "ordinal", "levels": list(LEVELS)}],
            "responses": ["time"],
            "runner": self.runner(),
            "settings": {"out_directory": "out"},
        }
        self.arguments = ("doe", "run", "--config", write_json("study.json", study))

    def runner(self):
        # It writes in two steps, so that a kill can leave half a file.
        body = """echo run $1 >> out/log; sleep 100 &
            printf '{"time":' > $3; sleep 0.002; echo "$1}" >> $3"""
        return {"command": write_script("test.sh", body), "arg_style": "positional"}

    def results(self):
        if not Path("out/order.json").exists():
            return []
        found = []
        for planned in json.loads(Path("out/order.json").read_text())["runs"]:
            file = Path(f"out/run_{planned['run']}.json")
            if file.exists() and not Path(f"out/.unfinished_{planned['run']}").exists():
                assert json.loads(file.read_text()) == {"time": int(planned["levels"][0])}
                found.append(file.name)
        return found


class DoeOfASpecification(DoeOfAScript):
    def runner(self):
        return {"specification": write_spec(BUILT_COMMAND, x=LEVELS)}


# A search that resumes runs its best, middle and worst stored results again.
SPOT_CHECKS = {Tune: 3}


def take_log():
    runs = [line for line in lines_of("out/log") if line.startswith("run")]
    Path("out/log").unlink(missing_ok=True)
    return runs


def files_left():
    """SQLite may leave an empty journal, until its next write."""
    names = {*names_in("out"), *names_in(os.environ["TMPDIR"])}
    return names - {"db-journal"}


def was_killed(job, seconds):
    process = start(*job.arguments)
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
    assert process.wait() in (0, -signal.SIGKILL)
    assert wait_until(lambda: not family()), family()
    return process.returncode != 0


@pytest.mark.parametrize("kind", [Tune, Collect, DoeOfAScript, DoeOfASpecification])
def test_kills_lose_no_finished_run_and_leave_nothing_behind(kind, monkeypatch):
    if kind is Collect:
        use_stand_in_gpu(monkeypatch, "out/log")
        monkeypatch.setenv("STAND_IN_SECONDS", "0.005")
    job = kind()
    Path("out").mkdir()
    began = time.monotonic()
    tilewise(*job.arguments)
    duration = time.monotonic() - began
    all_runs, all_results, all_files = Counter(take_log()), sorted(job.results()), files_left()
    assert len(all_results) == all_runs.total() >= len(LEVELS)

    moments = random.Random(1)
    kills = 0
    while kills < KILLS:
        shutil.rmtree("out")
        Path("out").mkdir()
        finished, results, resumptions = Counter(), [], 1
        while kills < KILLS and was_killed(job, duration * moments.random() ** 2):
            kills += 1
            resumptions += 1
            finished.update(take_log()[:-1])  # The last may have been under way.
            earlier, results = results, job.results()
            assert results[: len(earlier)] == earlier
        tilewise(*job.arguments)
        finished.update(take_log())
        repeated = (finished - all_runs).total()
        assert repeated <= SPOT_CHECKS.get(kind, 0) * resumptions, "finished runs were made again"
        assert sorted(job.results()) == all_results
        assert files_left() == all_files


@pytest.mark.parametrize("workers_too", [False, True])
def test_a_command_that_hangs_in_another_session_ends_with_the_tuner(workers_too):
    command = {"Run": "setsid sh -c 'echo {x} > begun; exec sleep 100'; true"}
    tuner = start("tune", write_spec(command, x=[1]))
    assert wait_until(Path("begun").exists)
    if workers_too:
        for process, program in family().items():
            if program == "tilewise" and process != tuner.pid:
                os.kill(process, signal.SIGKILL)
    tuner.kill()
    tuner.wait()
    assert wait_until(lambda: not family()), family()


def test_a_living_searchs_folders_are_spared():
    run = "touch begun; until test -e gate; do sleep 0.01; done; test -e {dir}/{x}"
    command = {"Build": "touch {dir}/{x}", "Run": run}
    waiting = start("tune", write_spec(command, x=[1]), "--retime", 0)
    assert wait_until(Path("begun").exists)
    tilewise("tune", write_spec({"Run": "test -d {dir}{y}"}, "other.json", y=["/"]))
    Path("gate").write_text("")
    assert waiting.wait(60) == 0


def test_a_renamed_executable_is_its_own_worker():
    shutil.copy(TILEWISE, "tuner-2")
    write_script("tilewise", "exit 1")
    assert "Best: x=1" in run("./tuner-2", "tune", write_spec({"Run": "true {x}"}, x=[1])).stdout
