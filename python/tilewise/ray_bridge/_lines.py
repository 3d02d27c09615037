"""The workers' protocol, as docs/workers.md describes it."""

import json
from typing import Any

PROTOCOL_VERSION = 2
WORKER_DESCRIPTOR = 3

Message = dict[str, Any]


class Refusal(Exception):
    """The bridge can't start. The message is for the user."""


def encode(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"
