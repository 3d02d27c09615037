#!/usr/bin/env python3
"""A worker for `tilewise collect` that needs no GPU. The tests name it in TILEWISE_WORKER.

STAND_IN_GPUS lists the GPUs' names. STAND_IN_FAULTS, such as "64:hang 128:crash", says what the
kernels with those values of tile_n do. Each request is noted in the file STAND_IN_LOG.
"""

import json
import os
import socket
import time
from pathlib import Path

GPUS = os.environ.get("STAND_IN_GPUS", "NVIDIA H100 80GB HBM3").split(",")
FAULTS = dict(fault.split(":") for fault in os.environ.get("STAND_IN_FAULTS", "").split())


def run(kernel, fault):
    if fault == "hang":
        time.sleep(60)
    if fault == "crash":
        os.abort()
    if fault == "poison":
        return {"status": "runtime_error", "message": "an illegal address"}
    time.sleep(float(os.environ.get("STAND_IN_SECONDS", "0")))
    return {"metrics": {"time": 1 + 1 / kernel["tile_n"]}}


def serve(lines):
    gpu = None
    is_poisoned = False
    for line in lines:
        request = json.loads(line)
        verb, kernel = request["verb"], request.get("configuration", {})
        fault = "poison" if is_poisoned else FAULTS.get(str(kernel.get("tile_n")))
        reply = {}
        if verb == "open" and (gpu := json.loads(request["options"])["gpu"]) is not None:
            reply = {"device": GPUS[gpu], "method": "invented", "gpus": len(GPUS)}
        if verb in ("build", "run") and "STAND_IN_LOG" in os.environ:
            with Path(os.environ["STAND_IN_LOG"]).open("a") as log:
                log.write(f"{verb} {gpu} {kernel['m']}\n")
        if verb == "build" and fault == "compile_error":
            reply = {"status": fault, "message": "error: no"}
        if verb == "run":
            reply = run(kernel, fault)
            is_poisoned = fault == "poison"
        print(json.dumps({"reply": "done", **reply}), file=lines, flush=True)


if __name__ == "__main__":
    serve(socket.socket(fileno=3).makefile("rw"))
