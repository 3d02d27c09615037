"""Compiles Triton kernels for Hopper, with no GPU, and prints what the compiler gave each.

    resources.py KERNELS.csv > RESOURCES.csv

models/data/triton/resources.csv is such a table, and serves as input too: run this on it to see
whether another release of Triton keeps to the family's rules.
"""

import csv
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import triton
from triton.compiler import CompiledKernel

from tilewise.triton._family import Candidate, binary_of


def resources_of(kernel: CompiledKernel) -> dict[str, int]:
    """What the compiler gave a thread and a block."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    usage = dict(re.findall(r"(\w+):(\d+)", report))
    return {
        "registers": int(usage["REG"]),
        "local_bytes": int(usage["STACK"]),
        "smem_bytes": kernel.metadata.shared,
    }


def main(path: str) -> None:
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for place, row in enumerate(rows):
        gemm = {name: row[name] for name in ("dtype", "out_dtype", "a_layout", "b_layout")}
        candidate = Candidate(*(int(row.get(name, 1)) for name in Candidate._fields[:-1]))
        binary = binary_of({**gemm, "n": 8, "aligned": row["aligned"] == "1"}, candidate)
        start = time.perf_counter()
        kernel = binary.compile(90)
        print(f"{time.perf_counter() - start:.2f} s for {binary}", file=sys.stderr)
        result = row | resources_of(kernel)
        if place == 0:
            print(*result, sep=",")
        print(*result.values(), sep=",", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
