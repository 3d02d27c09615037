"""Tests on a real Ray cluster on loopback. They take minutes, so scripts/test-cluster runs them."""

import contextlib
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

from tilewise.ray_bridge._cluster import private_startup
from tilewise.ray_bridge._lines import Refusal

ROOT = Path(__file__).parents[2]
TILEWISE = Path(os.environ.get("TILEWISE_BUILD_DIR", ROOT / "build")).resolve() / "tilewise"
H100, H200 = "NVIDIA H100 80GB HBM3", "NVIDIA H200"


@contextlib.contextmanager
def cluster_of(*nodes):
    """Each node is given as its GPUs' count and its environment. The first is the head."""
    with private_startup():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            added = []
            for gpus, environment in nodes:
                with mock.patch.dict(os.environ, environment):
                    settings = {"include_dashboard": False, "resources": {"TPU": 0}}
                    added.append(cluster.add_node(num_cpus=2, num_gpus=gpus, **settings))
            yield cluster, added
        finally:
            cluster.shutdown()


@pytest.fixture
def two_nodes():
    with cluster_of((0, {"NODE": "head"}), (0, {"NODE": "second"})) as (cluster, nodes):
        yield cluster, nodes[1]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TILEWISE_PYTHON", sys.executable)
    monkeypatch.setenv("TILEWISE_STORE", str(tmp_path / "store.db"))


def start(*arguments):
    """It prints to files, since a pipe that nobody reads would stop it once full."""
    with Path("out").open("w") as out, Path("err").open("w") as err:
        environment = {**os.environ, "DRIVEN_IN": str(Path.cwd())}
        command = [TILEWISE, *map(str, arguments)]
        return subprocess.Popen(command, stdout=out, stderr=err, env=environment)


def errors():
    return Path("err").read_text()


def finish(process, status=0):
    assert process.wait(1200) == status, errors()
    return Path("out").read_text(), errors()


def processes_with(variable):
    mark = f"{variable}={Path.cwd()}".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in (process / "environ").read_bytes().split(b"\0"):
                found.append(process.name)
    return found


def kill(driver):
    """Waits until the bridge, and every command that the driver had started on a node, has gone."""
    driver.kill()
    driver.wait()
    wait_until(lambda: not processes_with("DRIVEN_IN") and not processes_with("RUN_IN"))


def stored():
    """The experiment, settings and status of each result of a search."""
    if not Path("store.db").exists() or Path("store.db").stat().st_size == 0:
        return []
    with contextlib.closing(sqlite3.connect("store.db", timeout=60)) as store:
        return store.execute(
            "SELECT experiment, settings, status FROM measurements "
            "JOIN configurations ON configurations.id = configuration WHERE run = 0"
        ).fetchall()


def assert_each_stored_once(count):
    results = stored()
    assert len(results) == len(set(results)) == count
    assert {status for _, _, status in results} == {"ok"}


def wait_until(condition, process=None):
    deadline = time.monotonic() + 240
    while not condition():
        assert process is None or process.poll() is None, errors()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def command_spec(count, seconds, builds=True):
    command = {"Run": f'echo "$NODE" {{x}} >> calls; sleep {seconds}; echo time: {{x}}'}
    command["Environment"] = {"RUN_IN": str(Path.cwd())}
    if builds:
        command["Build"] = 'echo "$NODE" {x} > {dir}/built'
        command["Run"] = 'grep -qx "$NODE "{x} {dir}/built || exit 1; ' + command["Run"]
    parameter = {"Name": "x", "Type": "int", "Values": f"range(1, {count + 1})"}
    spec = {
        "ConfigurationSpace": {"TuningParameters": [parameter]},
        "Search": {"Name": "exhaustive"},
        "Timing": {"Warmup": 0, "MaxRepeats": 1},
        "CommandSpecification": command,
    }
    Path("spec.json").write_text(json.dumps(spec))
    return "spec.json"


def test_a_command_search_outlives_a_node_and_then_its_driver(two_nodes):
    cluster, second = two_nodes
    # The last two runs hang until the driver has been killed.
    spec = command_spec(40, "$(test {x} -lt 39 -o -e killed && echo 0.5 || echo 999)")
    arguments = ("tune", spec, "--ray", cluster.address, "--retime", 1, "--timeout", 999)
    driver = start(*arguments)
    wait_until(lambda: sum(call.startswith("second") for call in calls()) >= 2, driver)
    cluster.remove_node(second, allow_graceful=False)
    wait_until(lambda: "the others take over" in errors() and len(stored()) >= 20, driver)
    kill(driver)
    assert "raylet" not in errors()
    finished = len(stored())
    Path("killed").touch()

    out, err = finish(start(*arguments, "--format", "json"))
    assert f"resuming from {finished} results" in err
    assert_each_stored_once(40)
    assert '"x":1}' in out.replace(" ", "").replace("\n", "")


def test_an_opencl_search_outlives_a_node_and_then_its_driver(two_nodes):
    cluster, second = two_nodes
    spec = ROOT / "examples/tune/opencl/matmul.json"
    arguments = ("tune", spec, "--ray", cluster.address, "--budget", 24, "--repeats", 1)
    driver = start(*arguments, "--jobs", 1)
    wait_until(lambda: len(stored()) >= 3, driver)
    cluster.remove_node(second, allow_graceful=False)
    wait_until(lambda: len(stored()) >= 20, driver)
    kill(driver)
    assert "resuming from" in finish(start(*arguments, "--retime", 1))[1]
    assert_each_stored_once(24)


def test_collect_keeps_to_one_gpu_model_and_outlives_a_node(tmp_path):
    def node(name, gpu):
        return 1, {
            "TILEWISE_WORKER": str(ROOT / "tests/cli/stand_in_worker.py"),
            "STAND_IN_GPUS": gpu,
            "STAND_IN_SECONDS": "0.1",
            "STAND_IN_LOG": str(tmp_path / name),
        }

    with cluster_of(node("a", H100), node("calls", H100), node("c", H200)) as (cluster, nodes):
        driver = start("collect", "--draw", 6, "--kernels", 10, "--ray", cluster.address)
        wait_until(lambda: sum(call.startswith("run") for call in calls()) >= 3, driver)
        cluster.remove_node(nodes[1], allow_graceful=False)
        _, err = finish(driver)
    assert "leaving out 1 of the workers" in err
    assert "the others take over" in err
    assert not Path("c").exists()
    assert_each_stored_once(60)


def test_a_private_cluster_starts_and_stops():
    finish(start("tune", command_spec(4, 0), "--ray", "local", "--retime", 1))
    assert_each_stored_once(4)


def test_a_private_cluster_admits_only_those_with_its_token():
    spec = command_spec(1, "$(echo $RAY_AUTH_TOKEN > token; echo 999)", builds=False)
    driver = start("tune", spec, "--ray", "local", "--timeout", 999)
    wait_until(lambda: Path("token").exists() and Path("token").read_text(), driver)
    token = Path("token").read_text().strip()
    lines = "".join(
        Path("/proc", one, "cmdline").read_text() for one in processes_with("DRIVEN_IN")
    )
    address = re.search(r"--gcs-address=(127\.0\.0\.1:\d+)", lines)[1]
    assert token not in lines, "other users can read a command line"

    def joins(mode, token):
        ask = f"import ray; ray._raylet.GcsClient({address!r}).internal_kv_exists(b'k', None, 5)"
        environment = {**os.environ, "RAY_AUTH_MODE": mode, "RAY_AUTH_TOKEN": token}
        return subprocess.run([sys.executable, "-c", ask], env=environment).returncode == 0

    assert joins("token", token)
    assert not joins("token", "0" * len(token))
    assert not joins("disabled", "")
    kill(driver)


def test_a_private_cluster_needs_a_ray_with_tokens():
    old_ray = mock.patch("importlib.metadata.version", return_value="2.51.1")
    with old_ray, pytest.raises(Refusal, match="no authentication"), private_startup():
        pass


def test_a_private_cluster_and_its_folders_go_with_a_driver_that_is_killed_mid_build():
    spec = json.loads(Path(command_spec(8, 0)).read_text())
    spec["CommandSpecification"]["Build"] = "echo {dir} >> calls; sleep 999"
    Path("spec.json").write_text(json.dumps(spec))
    driver = start("tune", "spec.json", "--ray", "local", "--jobs", 4)
    wait_until(calls, driver)
    kill(driver)
    assert not any(sign in errors() for sign in ("Traceback", "Ray cluster", "Ray instance"))
    assert not Path(calls()[0]).parent.exists()


def test_a_wrong_address_is_refused():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        driver = start("tune", command_spec(4, 0), "--ray", f"127.0.0.1:{silent.getsockname()[1]}")
        assert "nothing answers" in finish(driver, status=1)[1]


def test_eight_workers_are_over_six_and_a_half_times_as_fast_as_one(two_nodes):
    """The time is the whole command's, with Ray's start."""
    cluster, _ = two_nodes
    spec = command_spec(64, 8, builds=False)
    seconds = {}
    for workers in (8, 1):
        began = time.monotonic()
        options = ("--workers", workers, "--retime", 0, "--fresh")
        finish(start("tune", spec, "--ray", cluster.address, *options))
        seconds[workers] = time.monotonic() - began
    print(f"1 worker: {seconds[1]:.1f} s; 8: {seconds[8]:.1f} s; {seconds[1] / seconds[8]:.2f}×")
    assert seconds[1] / seconds[8] >= 6.5
