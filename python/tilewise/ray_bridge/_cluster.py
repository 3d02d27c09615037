"""Joining a Ray cluster, or starting a private one."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from unittest import mock

from tilewise.ray_bridge._lines import Refusal


@contextlib.contextmanager
def private_startup() -> Iterator[None]:
    """Keeps a cluster that starts within it on loopback, and from calling anyone.

    Enter it before Ray is imported, which reads the first variable then.
    """
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray would lower the priority of its workers, and so of what they time.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, which
    # asks three clouds' metadata services where it is. No option prevents that.
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


def _check_reachable(address: str) -> None:
    """Ray would go on trying a mistyped address for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not port.isdigit():
        return
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=20).close()
    except (OSError, OverflowError) as error:
        advice = "give the address that 'ray start --head' printed"
        raise Refusal(f"nothing answers at {address!r} ({error}); {advice}") from error


@contextlib.contextmanager
def connect(address: str) -> Iterator[None]:
    is_private = address == "local"
    # Otherwise a call that comes after the shutdown connects again, or starts a whole cluster.
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    with private_startup() if is_private else contextlib.nullcontext():
        import ray

        _check_reachable(address)
        # On a host with TPUs, Ray would ask a metadata service about them.
        private = {"include_dashboard": False, "resources": {"TPU": 0}} if is_private else {}
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **private)
        except Exception as error:  # A node that is slow to start raises no narrower kind.
            raise Refusal(f"cannot use Ray at {address!r}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()
