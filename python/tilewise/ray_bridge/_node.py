"""What runs on the cluster's nodes."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import ray

from tilewise.ray_bridge._lines import WORKER_DESCRIPTOR, Message, encode


@dataclass(frozen=True)
class Place:
    """What a build must share with the actor that will run it."""

    node: str
    host: str
    executable: str
    gpus: str | None
    folder: str
    slot: int = 0


class _Supervisor:
    """A `tilewise worker` that stands over the real ones. It ends when this process does."""

    def __init__(self, place: Place) -> None:
        environment = dict(os.environ)
        # Ray hides the GPUs from a CPU task, but a compiler asks which one it compiles for.
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        if place.gpus is not None:
            environment["CUDA_VISIBLE_DEVICES"] = place.gpus
        self._socket, theirs = socket.socketpair()
        # A shell is the safe way to give the child a descriptor under another number.
        script = f'exec "$0" worker {WORKER_DESCRIPTOR}<&0 </dev/null'
        with theirs:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", script, place.executable],
                stdin=theirs.fileno(),
                env=environment,
            )
        self._lines = self._socket.makefile("rb")
        self._lock = threading.Lock()

    def ask(self, request: Message) -> Message:
        try:
            with self._lock:
                self._socket.sendall(encode(request))
                line = self._lines.readline()
        except ConnectionError:
            line = b""
        if not line:
            return {"reply": "lost", "message": f"it ended with status {self._process.wait()}"}
        reply: Message = json.loads(line)
        return reply


_supervisors: dict[tuple[Place, str], _Supervisor] = {}


def carry_out(place: Place, opening: Message, request: Message) -> Message:
    key = (place, opening["options"])
    if key not in _supervisors:
        supervisor = _Supervisor(place)
        if (reply := supervisor.ask(opening))["reply"] != "done":
            return reply
        _supervisors[key] = supervisor
    if request.get("folder"):
        folder = Path(place.folder, Path(request["folder"]).name)
        folder.mkdir(exist_ok=True)
        request = {**request, "folder": str(folder)}
    return _supervisors[key].ask(request)


def _remove_after_this_process(folder: str) -> subprocess.Popen[bytes]:
    """Ray ends an actor by killing it and its children, so this is left to a grandchild."""
    script = 'exec 3<&0; { read -r _ <&3; sleep 1; rm -rf "$0"; } &'
    return subprocess.Popen(
        ["/bin/sh", "-c", script, folder], stdin=subprocess.PIPE, start_new_session=True
    )


class Measurer:
    """The actor that holds a GPU or, in a cluster without any, all of a node's slots."""

    def __init__(self, executable: str) -> None:
        self._folder = tempfile.mkdtemp(prefix="tilewise-ray-")
        self._remover = _remove_after_this_process(self._folder)
        self._place = Place(
            node=ray.get_runtime_context().get_node_id(),
            host=socket.gethostname(),
            executable=executable if os.access(executable, os.X_OK) else "tilewise",
            gpus=os.environ.get("CUDA_VISIBLE_DEVICES") if ray.get_gpu_ids() else None,
            folder=self._folder,
        )

    def place(self) -> Place:
        return self._place

    def ask(self, place: Place, opening: Message, request: Message) -> Message:
        return carry_out(place, opening, request)

    def discard(self, names: list[str]) -> None:
        """Removes those builds' folders."""
        for name in names:
            shutil.rmtree(Path(self._folder, name), ignore_errors=True)
