"""The lines of `tilewise doctor` that only Python can tell: a check, its state and a detail."""

import os
from collections.abc import Iterator
from importlib import metadata

from tilewise._plugins.servers import SGLANG, SWITCH, VLLM, Server, is_on


def _of_pytorch() -> tuple[str, str]:
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError:
        return "note", "not installed; to multiply tensors, run 'pip install torch'"
    if tuple(map(int, version.split(".")[:2])) < (2, 6):
        return "warning", f"{version} is too old; run 'pip install --upgrade torch'"
    return "ok", version


def _of_plugin(server: Server) -> tuple[str, str]:
    try:
        objection = server.objection_to_version()
    except metadata.PackageNotFoundError:
        return "note", f"{server.title} is not installed"
    if objection:
        return "warning", f"{objection}; install such a version, or a newer Tilewise"
    if not metadata.entry_points(group=server.entry_point_group, name="tilewise"):
        return "warning", f"{server.title} can't find it; install Tilewise with pip"
    allowed = os.environ.get(server.allow_list, "tilewise")
    if "tilewise" not in map(str.strip, allowed.split(",")):
        return "warning", f"{server.allow_list} leaves it out; add tilewise to that list"
    if not is_on(SWITCH):
        return "note", f"off; set {SWITCH}=1 to use it in {server.title} {server.version()}"
    return "ok", f"on, in {server.title} {server.version()}"


def findings() -> Iterator[tuple[str, str, str]]:
    yield "PyTorch", *_of_pytorch()
    for server in (VLLM, SGLANG):
        yield f"{server.title} plug-in", *_of_plugin(server)


if __name__ == "__main__":
    for finding in findings():
        print(*finding, sep="\t")
