"""The driver's side: turns the command's requests into tasks and calls to actors."""

import itertools
import json
import select
import socketserver
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tilewise.ray_bridge._lines import Message, Refusal, encode
from tilewise.ray_bridge._node import Measurer, Place, carry_out

_STARTUP_SECONDS = 120

_remote_measurer: Any = ray.remote(Measurer)
_remote_build: Any = ray.remote(carry_out)


def _on(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)


@dataclass
class Slot:
    actor: Any
    place: Place
    cores: int
    _folders: set[Path] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def submit(self, opening: Message, request: Message) -> Any:
        if request["verb"] != "build":
            return self.actor.ask.remote(self.place, opening, request)
        if request["folder"]:
            self._mirror_folders(Path(request["folder"]))
        # A build leaves its product on the node: in a folder, or in the compile cache.
        build = _remote_build.options(
            num_cpus=min(self.cores, 1), scheduling_strategy=_on(self.place.node)
        )
        return build.remote(self.place, opening, request)

    def _mirror_folders(self, new: Path) -> None:
        """The command removes its own folder for a build once it has no more use for that."""
        with self._lock:
            gone = {folder for folder in self._folders if not folder.exists()}
            self._folders = (self._folders - gone) | {new}
        if gone:
            self.actor.discard.remote([folder.name for folder in gone])


def _plan_actors(workers: int | None) -> list[tuple[dict[str, Any], int]]:
    """Each actor's options and slots. One takes seconds to start, so slots without a GPU share."""
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    if gpus := int(sum(resources.get("GPU", 0) for resources in nodes.values())):
        return [({"num_gpus": 1}, 1)] * (workers or gpus)
    usable = sorted(node for node, resources in nodes.items() if resources.get("CPU"))
    counts = Counter(itertools.islice(itertools.cycle(usable), workers or len(usable)))
    return [({"scheduling_strategy": _on(node)}, count) for node, count in counts.items()]


def take_slots(workers: int | None, executable: str) -> list[Slot]:
    """By default, one for each GPU or, in a cluster without any, for each node."""
    plan = _plan_actors(workers)
    actors = [
        _remote_measurer.options(num_cpus=0, max_concurrency=count + 1, **options).remote(
            executable
        )
        for options, count in plan
    ]
    asked = [actor.place.remote() for actor in actors]
    if asked:
        ray.wait(asked, num_returns=len(asked), timeout=_STARTUP_SECONDS)

    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes()}
    slots = []
    reason = "the cluster has no CPUs or GPUs"
    for actor, answer, (_, count) in zip(actors, asked, plan, strict=True):
        try:
            place = ray.get(answer, timeout=0.1)
            slots += [Slot(actor, replace(place, slot=i), cores[place.node]) for i in range(count)]
        except RayError as error:
            is_late = isinstance(error, TimeoutError)
            reason = f"no room came free in {_STARTUP_SECONDS} s" if is_late else _gist(error)
            ray.kill(actor)
    if not slots:
        raise Refusal(f"no Ray worker started: {reason}; each node needs the tilewise package")
    if len(slots) < (wanted := sum(count for _, count in plan)):
        warning = f"only {len(slots)} of {wanted} Ray workers started: {reason}"
        print(f"tilewise: warning: {warning}", file=sys.stderr)
    return slots


def _gist(error: Exception) -> str:
    """An error that comes with a traceback ends in its cause."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    return (lines[-1] if "Traceback" in str(error) else lines[0]).rstrip(".")


class _Call(socketserver.StreamRequestHandler):
    """One connection: the job's opening line and a request, then the reply."""

    server: "Bridge"

    def handle(self) -> None:
        lines = [self.rfile.readline(), self.rfile.readline()]
        if not lines[1].endswith(b"\n"):
            return
        opening, request = map(json.loads, lines)
        slot = self.server.slots[request["slot"]]
        pending = slot.submit(opening, request)
        while not ray.wait([pending], timeout=0.1)[0]:
            if select.select([self.connection], [], [], 0)[0]:  # the command has hung up
                if request["verb"] == "build":
                    ray.cancel(pending, force=True)
                return
        try:
            reply = ray.get(pending)
        except RayTaskError as error:
            reply = {"reply": "failed", "message": f"on {slot.place.host}: {error.cause}"}
        except RayError as error:
            reply = {"reply": "lost", "message": type(error).__name__}
        if reply["reply"] == "lost":
            reply["message"] = f"a Ray worker on {slot.place.host} was lost ({reply['message']})"
        self.wfile.write(encode(reply))


class Bridge(socketserver.ThreadingUnixStreamServer):
    """Closing it waits for the calls, since Ray must not be shut down under them."""

    request_queue_size = 4096

    def __init__(self, path: str, slots: list[Slot]) -> None:
        self.slots = slots
        try:
            super().__init__(path, _Call)
        except OSError as error:
            raise Refusal(f"cannot listen on {path}: {error}; set a shorter TMPDIR") from error

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)
