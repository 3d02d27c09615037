"""Caches and stores that are shared, full, read-only or cut short."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import (
    TILEWISE,
    csv_rows,
    lines_of,
    names_in,
    run,
    skip_without_nvrtc,
    start,
    stored,
    tilewise,
    use_stand_in_gpu,
    write_json,
    write_script,
    write_spec,
)

PRECOMPILE = ("precompile", "64x64x64", "--device", "h100")


class SmallDisk:
    """A tmpfs at ./disk, in namespaces of its own so that mounting it needs no privilege."""

    def __init__(self, holder):
        self._enter = ("nsenter", "-t", holder.pid, "-U", "-m", "-w", "--preserve-credentials")
        # The same folder, as this process can reach it.
        self.path = Path(f"/proc/{holder.pid}/cwd/disk")

    def tilewise(self, *arguments, status=0):
        return run(*self._enter, TILEWISE, *arguments, status=status)

    def leave_free(self, kibibytes):
        room = shutil.disk_usage(self.path).free
        (self.path / "ballast").write_bytes(bytes(room - 1024 * kibibytes))

    def make_room(self):
        (self.path / "ballast").unlink()

    def make_read_only(self):
        """Unlike permission bits, this holds for root too."""
        run(*self._enter, "mount", "-o", "remount,bind,ro", "disk")


@pytest.fixture
def disk():
    Path("disk").mkdir()
    script = "exec unshare -rm sh -c 'mount -t tmpfs -o size=2m none disk && echo mounted && cat'"
    with subprocess.Popen(
        script, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs to mount a tmpfs in a user namespace")
        yield SmallDisk(holder)


@pytest.fixture(scope="module")
def filled_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    done = run("env", f"TILEWISE_CACHE_DIR={folder}", TILEWISE, *PRECOMPILE, status=None)
    skip_without_nvrtc(done)
    assert done.returncode == 0, done.stderr
    return folder


def entries(cache):
    """Each file's binary. The compiler's log before it differs from one compile to the next."""
    files = (file for file in Path(cache, "kernels-v1").rglob("*") if file.is_file())
    return {file.relative_to(cache): file.read_bytes().partition(b"\x7fELF")[2] for file in files}


def test_32_processes_share_a_cold_cache_and_a_new_store(filled_cache, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", "cache")
    build = f'TILEWISE_DEBUG=1 "{TILEWISE}" {" ".join(PRECOMPILE)} 2>> log'
    searches = []
    for i in range(32):
        command = {"Name": f"search {i}", "Build": build, "Run": "echo time: {x}"}
        arguments = (write_spec(command, f"{i}.json", x=[i + 1]), "--retime", 3, "--store", "db")
        searches.append(start("tune", *arguments, output=subprocess.PIPE))
    for search in searches:
        errors = search.communicate(timeout=300)[1]
        assert search.returncode == 0, errors

    assert sum("debug: compiled" in line for line in lines_of("log")) == 1
    assert entries("cache") == entries(filled_cache)
    assert sorted((row[0], row[3], row[5]) for row in stored("db")) == sorted(
        (f"search {i}", repeat, f'{{"time":{i + 1}.0}}') for i in range(32) for repeat in range(4)
    )


def test_a_truncated_entry_is_compiled_again(filled_cache, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", shutil.copytree(filled_cache, "cache"))
    [(name, whole)] = entries("cache").items()
    os.truncate("cache" / name, len(whole) // 2)
    tilewise(*PRECOMPILE)
    assert entries("cache") == {name: whole}


def test_a_read_only_cache_serves_what_it_has_and_cannot_be_filled(filled_cache, disk, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", "disk/cache")
    shutil.copytree(filled_cache, disk.path / "cache")
    disk.make_read_only()
    assert "warning" not in disk.tilewise(*PRECOMPILE).stderr
    collect = ("collect", *PRECOMPILE[1:], "--dtype", "fp16", "--kernels", 1, "--compile-only")
    errors = disk.tilewise(*collect, status=1).stderr
    assert "Read-only file system" in errors
    assert "TILEWISE_CACHE_DIR" in errors


@pytest.mark.usefixtures("filled_cache")
def test_a_full_cache_is_reported_and_gets_no_part_of_an_entry(disk, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", "disk/cache")
    disk.leave_free(4)
    assert "No space left" in disk.tilewise(*PRECOMPILE, status=1).stderr
    assert entries(disk.path / "cache") == {}


@pytest.mark.parametrize("kibibytes", [0, 16, 64])
def test_a_search_that_fills_the_disk_says_so_and_resumes(disk, kibibytes):
    """The disk is full before, while or after the store is made."""
    values = [str(i) * 600 for i in range(12)]
    spec = write_spec({"Run": "echo {x} >> log; echo time: 1"}, x=values)
    arguments = ("tune", spec, "--retime", 0, "--store", "disk/db")
    disk.leave_free(kibibytes)
    assert "the disk that holds disk/db is full" in disk.tilewise(*arguments, status=1).stderr
    assert bool(stored(disk.path / "db")) == (kibibytes == 64)
    disk.make_room()
    disk.tilewise(*arguments)
    assert [row[4] for row in stored(disk.path / "db")] == ["ok"] * len(values)
    spot_checks = 6
    assert len(lines_of("log")) <= len(values) + 1 + spot_checks


def test_a_collection_that_fills_the_disk_says_so_and_resumes(disk, monkeypatch):
    use_stand_in_gpu(monkeypatch, "log")
    arguments = ("collect", "512x512x512", "--kernels", 100, "--store", "disk/db")
    disk.leave_free(64)
    errors = disk.tilewise(*arguments, status=1).stderr
    assert "is full" in errors or "No space left" in errors
    disk.make_room()
    disk.tilewise(*arguments)
    results = stored(disk.path / "db")
    assert len(results) == len(set(results)) == 100
    assert sum(line.startswith("run") for line in lines_of("log")) <= 101
    assert names_in(disk.path) == ["db"]


def test_a_build_that_finds_no_room_is_not_held_against_its_configuration(disk, monkeypatch):
    monkeypatch.setenv("TMPDIR", "disk")
    command = {"Build": "head -c 10000 /dev/zero > {dir}/{x}", "Run": "true"}
    arguments = ("tune", write_spec(command, x=[1]), "--retime", 0, "--store", "db")
    disk.leave_free(0)
    assert "a build found a disk full" in disk.tilewise(*arguments, status=1).stderr
    disk.make_room()
    disk.tilewise(*arguments)
    assert [row[4] for row in stored("db")] == ["ok"]


def test_a_study_that_fills_the_disk_says_so_and_resumes(disk):
    study = {
        "factors": [{"name": "x", "type": "ordinal", "levels": [1, 2, 3, 4]}],
        "runner": {
            "command": write_script("test.sh", r'echo "{\"response\": $1}" | cat > $3'),
            "arg_style": "positional",
        },
        "settings": {"out_directory": "disk/out"},
    }
    arguments = ("doe", "run", "--config", write_json("study.json", study))
    disk.leave_free(16)
    assert "No space left" in disk.tilewise(*arguments, status=1).stderr
    disk.make_room()
    assert "kept 2" in disk.tilewise(*arguments, "--csv", "runs.csv").stderr
    runs = csv_rows(Path("runs.csv").read_text())
    assert sorted((row["x"], row["response"]) for row in runs) == [(x, x) for x in "1234"]


def test_an_output_that_finds_no_room_leaves_the_old_one(disk):
    (disk.path / "page.html").write_text("the old page")
    disk.leave_free(4)
    arguments = ("tune", write_spec({"Run": "true {x}"}, x=[1]), "--report", "disk/page.html")
    assert "cannot write disk/page.html: No space" in disk.tilewise(*arguments, status=1).stderr
    assert (disk.path / "page.html").read_text() == "the old page"
    assert names_in(disk.path) == ["ballast", "page.html"]


def test_a_read_only_store_is_read_and_a_search_stops_before_it_runs_anything(disk):
    arguments = (
        "tune",
        write_spec({"Run": "echo {x} >> log; echo time: 1"}, x=[1, 2]),
        "--store",
        "disk/db",
    )
    disk.tilewise(*arguments, "--budget", 1, "--retime", 0)
    disk.make_read_only()
    assert len(csv_rows(disk.tilewise("export", "--store", "disk/db").stdout)) == 1
    assert "cannot write the store disk/db" in disk.tilewise(*arguments, status=2).stderr
    assert lines_of("log") == ["1"]


def test_a_truncated_store_is_refused_and_left_as_it_is():
    arguments = ("tune", write_spec({"Run": "true {x}"}, x=[1, 2]), "--store", "db")
    tilewise(*arguments)
    whole = Path("db").read_bytes()
    for size in (1, 50, 4096, len(whole) // 2, len(whole) - 4096, len(whole) - 100):
        Path("db").write_bytes(whole[:size])
        for command in (arguments, ("export", "--store", "db")):
            errors = tilewise(*command, status=2).stderr
            assert "db is damaged" in errors or "db is not a Tilewise store" in errors, size
        assert Path("db").read_bytes() == whole[:size]
