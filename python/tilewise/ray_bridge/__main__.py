import contextlib
import json
import os
import select
import signal
import socket
import threading
from typing import Any

from tilewise.ray_bridge._lines import PROTOCOL_VERSION, WORKER_DESCRIPTOR, Refusal, encode

_SHUTDOWN_SECONDS = 15


def _open_bridge(settings: dict[str, Any], cleanup: contextlib.ExitStack) -> dict[str, Any]:
    if settings["version"] != PROTOCOL_VERSION:
        raise Refusal("the tilewise command and the Python package are of different releases")
    try:
        from tilewise.ray_bridge._cluster import connect

        cleanup.enter_context(connect(settings["address"]))
    except ImportError as error:
        raise Refusal(f"--ray needs Ray ({error}); pip install 'tilewise[ray]'") from error
    from tilewise.ray_bridge._bridge import Bridge, take_slots

    slots = take_slots(settings["workers"], settings["executable"])
    bridge = cleanup.enter_context(Bridge(settings["socket"], slots))
    threading.Thread(target=bridge.serve_forever, args=(0.05,), daemon=True).start()
    cleanup.callback(bridge.shutdown)
    return {"reply": "done", "slots": [[slot.place.node, slot.cores] for slot in slots]}


def _end_after(lifeline: socket.socket, address: str) -> None:
    hangup = select.poll()
    hangup.register(lifeline, select.POLLRDHUP)
    hangup.poll()
    if address != "local" and not address.startswith("ray://"):
        os._exit(0)  # The cluster ends a job when its driver goes, and `ray.shutdown` is slow.
    # Ray's calls can block for minutes, even in starting or stopping.
    signal.alarm(_SHUTDOWN_SECONDS)


def main() -> None:
    lifeline = socket.socket(fileno=WORKER_DESCRIPTOR)
    lifeline.set_inheritable(False)
    with lifeline.makefile("rb") as lines, contextlib.ExitStack() as cleanup:
        settings = json.loads(lines.readline())
        watch = (lifeline, settings["address"])
        threading.Thread(target=_end_after, args=watch, daemon=True).start()
        try:
            reply = _open_bridge(settings, cleanup)
        except Refusal as refusal:
            reply = {"reply": "failed", "message": str(refusal)}
        with contextlib.suppress(ConnectionError):
            lifeline.sendall(encode(reply))
            lines.read()  # until the command ends, however it does


if __name__ == "__main__":
    main()
