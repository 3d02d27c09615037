"""The wheel that scripts/test packs, installed where there is nothing else."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "python"


@pytest.fixture(scope="module")
def wheel():
    found = list(Path(os.environ.get("TILEWISE_BUILD_DIR", "build"), "wheel").glob("*.whl"))
    if not found:
        pytest.skip("there is no wheel; scripts/test builds one")
    return found[0].resolve()


@pytest.fixture(scope="module")
def run(wheel, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-index", wheel], check=True)

    def run(program, *arguments):
        environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
        line = [home / "bin" / program, *arguments]
        return subprocess.check_output(line, cwd=home, env=environment, text=True)

    return run


def test_holds_every_module_and_its_types(wheel):
    sources = [path for end in ("py", "pyi", "typed") for path in SOURCE.rglob(f"*.{end}")]
    with zipfile.ZipFile(wheel) as archive:
        assert {str(path.relative_to(SOURCE)) for path in sources} <= set(archive.namelist())


def test_installs_the_command(run):
    assert "predicted_us" in run("tilewise", "select", "64x64x64", "--format", "csv")


def test_says_what_needs_pytorch(run):
    program = "import tilewise\ntry: tilewise.matmul\nexcept ImportError as error: print(error)"
    assert run("python", "-c", program).startswith("tilewise.matmul needs PyTorch")


def test_selects_and_finds_its_workers(run):
    program = (
        "import json, tilewise\n"
        "space = {'TuningParameters': [{'Name': 'x', 'Type': 'int', 'Values': [3, 2]}]}\n"
        "with open('t1.json', 'w') as file:\n"
        "    json.dump({'ConfigurationSpace': space,\n"
        "               'CommandSpecification': {'Run': 'echo loss: {x}'}}, file)\n"
        "print(tilewise.tune('t1.json', objectives='loss').best.configuration)\n"
        "print(tilewise.select(64, 64, 64).tile_m > 0)\n"
    )
    assert run("python", "-c", program) == "{'x': 2}\nTrue\n"


def test_torch_compile_can_find_its_backend(run):
    program = (
        "from importlib.metadata import entry_points\n"
        "print(entry_points(group='torch_dynamo_backends')['tilewise'].value)\n"
    )
    assert run("python", "-c", program) == "tilewise._torch.compiling:compile_graph\n"


def test_the_servers_find_its_plugins(run):
    program = (
        "from importlib.metadata import entry_points\n"
        "from tilewise._plugins.servers import SGLANG, VLLM\n"
        "for server in VLLM, SGLANG:\n"
        "    [entry] = entry_points(group=server.entry_point_group)\n"
        "    print(entry.load() == server.load_plugin)\n"
    )
    assert run("python", "-c", program) == "True\nTrue\n"
