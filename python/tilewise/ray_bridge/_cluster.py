"""Joining a Ray cluster, or starting a private one."""

import contextlib
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from importlib import metadata
from unittest import mock

from tilewise.ray_bridge._lines import Refusal

_FIRST_WITH_TOKENS = (2, 52)
# Ray reads it once in each process.
_TOKEN = secrets.token_hex(32)


def _require_tokens() -> None:
    version = metadata.version("ray")
    if tuple(map(int, version.split(".")[:2])) < _FIRST_WITH_TOKENS:
        raise Refusal(
            f"Ray {version} has no authentication, so anyone on this machine could run code on a "
            "local cluster; pip install --upgrade 'tilewise[ray]'"
        )


@contextlib.contextmanager
def private_startup() -> Iterator[None]:
    """Keeps a cluster that starts within it on loopback, closed to other users, and silent.

    Enter it before Ray is imported, which reads its variables then.
    """
    _require_tokens()
    # Only this user can read a process's environment, and the token ends with the cluster.
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ["RAY_AUTH_TOKEN"] = _TOKEN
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
    # The nodes choose each worker's GPUs themselves, and Ray warns unless it is told either way.
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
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
