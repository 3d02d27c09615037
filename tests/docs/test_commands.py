"""Runs the commands in the docs and in --help. To take seconds, it shortens the searches, ranges
and training, and skips what would still be slow. TILEWISE_SLOW_TESTS=1 runs them as written.
"""

import os
import re
import subprocess
from importlib.util import find_spec

import pytest
from pages import help_examples, help_texts, in_prose, shell_commands

NEVER_RUN = {
    r"^(pip|python3 -m venv|cmake|scripts/(build|setup|test|wheel))\b": "builds or tests Tilewise",
    r"^scripts/train-models|> models/": "rewrites the built-in models or their data",
    r"^(sbatch|rsync)\b|--ray (?!local)": "needs a cluster",
    r"^build/\w+_bench": "is a benchmark, which is built on request",
    r"^TILEWISE_PLUGIN=1 ": "starts an inference server",
    r"^compute-sanitizer": "needs a GPU",
}
SLOW = (
    r"(run|analyze) +--config examples/doe/opencl"
    r"|(cutlass|data)/train_times|mlp\.model"
    r"|native_problems|problems\.csv|^python bench/"
)
SHORTENINGS = {
    r"(tune examples/.* --budget) \d+": r"\1 1 --repeats 1 --retime 0",
    r"--budget 1( .* --constant N=)": r"--budget 3\1",
    r"(--check .* --tolerance) 1": r"\1 1e9",  # A busy machine must not make a table stale.
    r"--m-range 1:16384": "--m-range 300:301",
    r"^tilewise train ": "tilewise train --rounds 1 ",
}
LACKS = {
    "this needs an NVIDIA GPU": "needs a GPU",
    "the headers of CUTLASS": "needs CUTLASS's headers and a GPU",
    "kernels need nvcc": "needs nvcc and a GPU",
}


def check_names(text):
    """That a line's command exists, and has its options."""
    call = re.search(r"(?:\btilewise|scripts/run|array\.sh \d+) ([^|>#]*)", text)
    if not call:
        return
    words = call[1].split()
    command = max((key for key in help_texts() if list(key) == words[: len(key)]), key=len)
    if words[:1] in (["worker"], ["complete"]):
        return
    assert command or not re.match("[a-z]", words[0]), f"there is no command {words[0]}"
    for option in re.findall(r"(?<!\S)--[\w-]+", call[1]):
        assert option == "--help" or re.search(rf"\n  {option}\s", help_texts()[command]), option


@pytest.mark.parametrize("command", shell_commands() + help_examples(), ids=str)
def test_command_runs(command, desk_for):
    check_names(command.text)
    for pattern, reason in NEVER_RUN.items():
        if re.search(pattern, command.text):
            pytest.skip(f"{command} {reason}")
    if re.search("^python |collect --family triton", command.text) and not find_spec("tilewise"):
        pytest.skip(f"{command} needs the Python package")
    line = command.text
    if not os.environ.get("TILEWISE_SLOW_TESTS"):
        if re.search(SLOW, line):
            pytest.skip(f"{command} is slow, or follows a command that is")
        for pattern, shorter in SHORTENINGS.items():
            line = re.sub(pattern, shorter, line)
    desk = desk_for(command.page)
    if assignment := re.fullmatch(r"(\w+)=(\S+)", command.text):
        desk.environment[assignment[1]] = assignment[2]
    result = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", line],
        cwd=desk.folder,
        env=desk.environment,
        capture_output=True,
        text=True,
    )
    for message, reason in LACKS.items():
        if result.returncode == 1 and message in result.stderr:
            pytest.skip(f"{command} {reason}")
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"


def test_commands_in_prose_exist():
    for mention in in_prose(r"`((?:tilewise|scripts/run) (?!kernel 1)[^`]+)`"):
        check_names(mention.text)


def test_options_in_prose_exist():
    others = {"--array", "--fix", "--no-build", "--out"}  # of sbatch and of scripts
    others |= {"--session"}  # of doehelper
    options = set(re.findall(r"\n  (--[\w-]+)", "".join(help_texts().values()))) | {"--help"}
    unknown = [
        f"{mention}: {mention.text}"
        for mention in in_prose(r"`(--[a-z][\w-]*)[ `]")
        if mention.text not in options | others
    ]
    assert not unknown
