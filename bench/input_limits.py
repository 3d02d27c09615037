"""What it costs to refuse input past each limit, and to read ten times the input below them.

python3 bench/input_limits.py [TILEWISE] [--only TEXT]
"""

import argparse
import gzip
import json
import os
import resource
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20

# In a command, {} stands for the file, and {store} for a new store.
ANALYZE = "doe analyze --data {} --response y"
COUNT = "tune {} --count"
DESIGN = "doe generate --config {} --dry-run"
IMPORT = "import {} --store {store}"
SELECT = "select --problems {} --device h100 --format csv"

Content = str | bytes | int  # A number is that many zero bytes.


@dataclass
class Outcome:
    status: int
    seconds: float
    cpu_seconds: float
    mebibytes: int
    message: str


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(tilewise: str, command: str, name: str, content: Content) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        file, usage = Path(folder, name), Path(folder, "usage")
        if isinstance(content, int):
            file.touch()
            os.truncate(file, content)
        else:
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        words = [word.format(file, store=Path(folder, "s.db")) for word in command.split()]
        start, cpu_before = time.perf_counter(), children_cpu_seconds()
        # GNU time gives the peak memory, which for our own child would start from ours.
        status = subprocess.call(
            ["time", "-qf", "%M", "-o", usage, tilewise, *words],
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        seconds, cpu_seconds = time.perf_counter() - start, children_cpu_seconds() - cpu_before
        mebibytes = int(usage.read_text()) // 1024
        errors.seek(0)
        message = errors.read().replace(folder, "")
    return Outcome(status, seconds, cpu_seconds, mebibytes, message)


def bomb(mebibytes: int, text: bytes) -> bytes:
    """One gzip member that repeats a block, and so is quick to make. Its checksum is wrong."""
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress((text * MIB)[:MIB]) + packer.flush(zlib.Z_FULL_FLUSH)
    trailer = struct.pack("<II", 0, mebibytes * MIB % 2**32)
    return gzip.compress(b"")[:10] + block * mebibytes + packer.flush() + trailer


def space(values: Iterable[Any], conditions: Iterable[str] = (), **sections: Any) -> str:
    parameters = [{"Name": f"p{i}", "Type": "int", "Values": v} for i, v in enumerate(values)]
    section = {"TuningParameters": parameters, "Conditions": list(conditions)}
    return json.dumps({"ConfigurationSpace": section, **sections})


def study(factors: int, constraints: Iterable[str] = (), **settings: Any) -> str:
    listed = [[f"x{i}", 1, 9] for i in range(factors)]
    return json.dumps({"factors": listed, "constraints": list(constraints), "settings": settings})


def table(header: str, row: Callable[[int], str], rows: int) -> str:
    return "\n".join([header, *map(row, range(rows))])


def wide_table(columns: int) -> str:
    header = ",".join(f"x{i}" for i in range(columns)) + ",y"
    return table(header, lambda r: ",".join(str(r * i % 11) for i in range(columns + 1)), 50)


def cache(records: int, parameters: int = 4) -> str:
    names = [f"p{i}" for i in range(parameters)]
    entries = {
        r: {**dict.fromkeys(names, r), "time": r + 1, "times": [1, 2]} for r in range(records)
    }
    return json.dumps({"tune_params_keys": names, "cache": entries})


def timings(rows: int) -> str:
    header = "m,n,k,swap_ab,tile_m,tile_n,tile_k,stages,schedule,us"
    row = "{},512,512,0,64,{},64,3,warp_specialized,900"
    return table(header, lambda r: row.format(r // 8 + 1, 16 + r % 8 * 16), rows)


def profile(rows: int) -> str:
    header = "Provider,OperationKind,Operation,Disposition,Status,m,n,k,A,B,D,cta_m,cta_n,cta_k,"
    header += "cluster_m,cluster_n,stages,Runtime"
    row = "CUTLASS,gemm,sm90_warpspecialized,passed,success,{},512,512,bf16:row,bf16:column,"
    row += "bf16:row,64,{},64,1,1,3,9"
    return table(header, lambda r: row.format(r // 8 + 1, 16 + r % 8 * 16), rows)


def problem_list(count: int) -> str:
    entry = {"m": 64, "n": 64, "k": 64, "layout": "tnt"} | {f"dtype_{x}": "bf16" for x in "abd"}
    return json.dumps([entry] * count)


def command_spec(**section: Any) -> str:
    return space([[1]], CommandSpecification={"Run": "true {p0}", **section})


DOUBLING = "[0 for a in [[0] * 9]" + " for a in [[a] * 9]" * 20 + "]"
SLOW = "sum(sum(range(999)) for i in range(1500))"
TERMS = "+".join("abcdefghij")

PAST_THE_LIMITS: dict[str, tuple[str, Callable[[], Content]]] = {
    "a table of 8 GiB": (ANALYZE, lambda: 8192 * MIB),
    "an endless pipe": (ANALYZE.replace("{}", "/dev/zero"), lambda: ""),
    "a table that unpacks to 1.1 GiB": (ANALYZE, lambda: bomb(1127, b"1,2\n")),
    "results that unpack to 100 GiB": (IMPORT, lambda: bomb(102_400, b" ")),
    "300 gzip members of 4 MiB": (ANALYZE, lambda: gzip.compress(b"1" * 4 * MIB) * 300),
    "a model that unpacks to 4.2 GiB": (
        "select 8x8x8 --device h100 --model {}",
        lambda: bomb(4300, b"0"),
    ),
    "a line of 100 million cells": (ANALYZE, lambda: "y" + "," * 100 * MIB),
    "10,000 factors in a table": (ANALYZE, lambda: wide_table(10_000)),
    "a specification of 5 MiB": (COUNT, lambda: " " * 5 * MIB),
    "a million levels of JSON": (COUNT, lambda: "[" * MIB),
    "a million levels of results": (IMPORT, lambda: '{"a":' * MIB),
    "results with 100,000 parameters": (IMPORT, lambda: cache(2, 100_000)),
    "30,000 levels of brackets": (COUNT, lambda: space(["(" * 30_000])),
    "a range of 10^18": (COUNT, lambda: space(["range(10**18)"])),
    "a list that doubles": (COUNT, lambda: space([DOUBLING])),
    "a loop of 10^12": (
        COUNT,
        lambda: space([[1, 2]], ["[0 for a in range(10**6) for b in range(10**6) if p0 < 0]"]),
    ),
    "1,000 slow lists of values": (COUNT, lambda: space([SLOW] * 1000)),
    "2,000 slow conditions": (COUNT, lambda: space([[1]], [SLOW] * 2000)),
    "a billion listed values": (COUNT, lambda: space(["range(10**6)"] * 1000)),
    "50,000 parameters": (COUNT, lambda: space([[1]] * 50_000)),
    "100,000 conditions": (COUNT, lambda: space([[1]], ["p0 > 0"] * 100_000)),
    "a pattern of 10^9 characters": (
        "tune {} --store {store}",
        lambda: command_spec(Metrics={"y": "((a{999}){999}){999}"}),
    ),
    "a design of 2^100 runs": (DESIGN, lambda: study(100)),
    "a sweep of 10^500 runs": (
        DESIGN,
        lambda: study(100, operation="log_sweep", sweep_points=100_000),
    ),
    "a lattice of 10^140 blends": (
        DESIGN,
        lambda: study(100, operation="mixture_simplex_lattice", lattice_degree=1000),
    ),
    "a million D-optimal runs": (
        DESIGN,
        lambda: study(18, operation="d_optimal", lhs_samples=10_000, replicates=100),
    ),
    "a fraction of 2^60 runs": (
        DESIGN,
        lambda: study(100, operation="fractional_factorial", min_resolution=12),
    ),
    "a slow constraint on 65,536 runs": (DESIGN, lambda: study(16, [SLOW])),
    "a formula of 10^8 products": (ANALYZE + " --model " + f"((({TERMS})^10)^20)^20", lambda: ""),
}

# The command, the file's name, its content at a size, and the smaller size.
BELOW_THE_LIMITS: dict[str, tuple[str, str, Callable[[int], Content], int]] = {
    "rows to analyse": (
        ANALYZE,
        "a.csv",
        lambda n: table("a,b,y", lambda r: f"{r % 2},{r % 3},{r % 17}", n),
        100_000,
    ),
    "problems": (SELECT, "a.csv", lambda n: table("m,n,k", lambda r: f"{r + 1},512,512", n), 2_000),
    "problems in JSON": (SELECT, "a.json", problem_list, 5_000),
    "timings": (IMPORT, "a.csv", timings, 20_000),
    "profiler's rows": (IMPORT, "a.csv", profile, 10_000),
    "cached results": (IMPORT, "a.json", cache, 10_000),
    "keys in an object": (
        COUNT,
        "a.json",
        lambda n: space([[1]], More=dict.fromkeys(range(n), 0)),
        25_000,
    ),
    "listed values": (COUNT, "a.json", lambda n: space([f"range({n})"]), 10_000),
    "chained parameters": (
        COUNT,
        "a.json",
        lambda n: space(["range(32)"] * n, [f"p{i} != p{i + 1}" for i in range(n - 1)]),
        100,
    ),
    "runs in a design": (
        DESIGN,
        "a.json",
        lambda n: study(10, ["x0 > 0"], replicates=n // 1024),
        9_216,
    ),
}


def report_refusals(tilewise: str, only: str) -> bool:
    print("| Past a limit | s | CPU s | MiB | Error |\n|---|---|---|---|---|")
    all_held = True
    for title, (command, content) in PAST_THE_LIMITS.items():
        if only not in title:
            continue
        got = run(tilewise, command, "input", content())
        all_held &= got.status == 2 and got.cpu_seconds < 1 and got.mebibytes < 1024
        cause = got.message.partition("\n")[0].removeprefix("tilewise: error: ")[-100:]
        print(
            f"| {title} | {got.seconds:.2f} | {got.cpu_seconds:.2f} | {got.mebibytes} | {cause} |"
        )
    return all_held


def report_growth(tilewise: str, only: str) -> None:
    print("\n| Ten times the | From | CPU s | Times as long | MiB |\n|---|---|---|---|---|")
    for title, (command, name, content, size) in BELOW_THE_LIMITS.items():
        if only not in title:
            continue
        small, large = (run(tilewise, command, name, content(n)) for n in (size, 10 * size))
        if small.status != 0 or large.status != 0:
            sys.exit(small.message + large.message)
        ratio = large.cpu_seconds / small.cpu_seconds
        seconds = f"{small.cpu_seconds:.3f} → {large.cpu_seconds:.3f}"
        memory = f"{small.mebibytes} → {large.mebibytes}"
        print(f"| {title} | {size:,} | {seconds} | {ratio:.1f} | {memory} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilewise", nargs="?", default="build/tilewise")
    parser.add_argument("--only", default="", help="the cases whose titles have this text")
    arguments = parser.parse_args()
    held = report_refusals(arguments.tilewise, arguments.only)
    report_growth(arguments.tilewise, arguments.only)
    sys.exit(0 if held else "a refusal was missing, or took over a second or 1 GiB")
