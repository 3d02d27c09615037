"""What knowing each kernel's registers, shared memory and occupancy adds to a search.

It replays Triton's validation timings with and without them.
Usage: python bench/resource_features.py
"""

import csv
import json
import statistics
import tempfile
from pathlib import Path

from many_sizes import DATA, Form

import tilewise

BUDGET = 20
SEEDS = 3
BINARY = ("tile_m", "tile_n", "tile_k", "warps", "stages", "stream_k")


def resources_by_binary() -> dict[tuple[str, ...], dict[str, float]]:
    found = {}
    with (DATA / "triton/resources.csv").open() as file:
        for row in csv.DictReader(file):
            registers, shared, warps = (
                int(row["registers"]),
                int(row["smem_bytes"]),
                int(row["warps"]),
            )
            blocks = min(64 // warps, 2048 // (registers * warps), 233472 // (shared + 1024))
            if (row["dtype"], row["b_layout"], row["aligned"]) == ("bf16", "col", "1"):
                found[tuple(row[name] for name in BINARY)] = {
                    "registers": registers,
                    "shared_bytes": shared,
                    "occupancy": 100 * blocks * warps / 64,
                }
    return found


def main(path: Path) -> None:
    form = Form(DATA / "triton/validation_times.csv.gz", b_layout="col")
    resources = resources_by_binary()
    for label, known in [("without", {}), ("with", resources)]:
        shares = []
        for seed, rows in enumerate(SEEDS * list(form.rows.values())):
            cache = {}
            for row in rows:
                kernel = form.kernels[row["candidate"]]
                figures = known.get(tuple(kernel[name] for name in BINARY), {})
                cache[row["candidate"]] = {
                    **{name: int(value) for name, value in kernel.items()},
                    "time": float(row["time_us"]),
                    **figures,
                }
            path.write_text(json.dumps({"tune_params_keys": list(kernel), "cache": cache}))
            best = tilewise.tune(tilewise.Replay(path), budget=BUDGET, seed=seed).best
            shares.append(
                min(each["time"] for each in cache.values()) / best.metrics["time"] if best else 0
            )
        error = statistics.stdev(shares) / len(shares) ** 0.5
        print(f"{label:8}{statistics.mean(shares):.3f} ± {error:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "cache.json"))
