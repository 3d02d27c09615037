"""Small stand-ins for the files that the docs suppose their reader to have."""

import gzip
import itertools
import json
import shutil
import subprocess

from pages import ROOT, TILEWISE, block

BENCH_SCRIPT = """#!/bin/sh
echo "{\\"time\\": $(($2 + ${4#fp})).$$}" >"$8"
"""
PROFILER_TABLE = (
    "Problem,Provider,OperationKind,Operation,Disposition,Status,m,n,k,A,B,D,beta,cta_m,cta_n,"
    "cta_k,cluster_m,cluster_n,stages,split_k_slices,raster_order,swizzle_size,Runtime\n"
    "1,CUTLASS,gemm,cutlass3x_sm90_tensorop_gemm_bf16_warpspecialized_pingpong_epi_tma,passed,"
    "success,1024,256,4096,bf16:row,bf16:row,bf16:column,0,128,128,64,2,1,4,1,heuristic,2,0.025\n"
)


def tuner_cache(kernel):
    records = {
        f"{x},{y}": {"x": x, "y": y, "time": 1 + abs(x - 5) + x * y % 7 / 10}
        for x, y in itertools.product(range(12), repeat=2)
    }
    names = {"device_name": "NVIDIA H100", "kernel_name": kernel, "tune_params_keys": ["x", "y"]}
    return gzip.compress(json.dumps({**names, "cache": records}).encode())


def ktt_output():
    result = {"KernelName": "sum", "Status": "Ok", "TotalDuration": 2.5}
    result["Configuration"] = [{"Name": "block", "Value": 64}]
    return json.dumps({"Metadata": {"TimeUnit": "Milliseconds"}, "Results": [result]})


def runs_table():
    rows = [
        f"{a},{b},{9 + (a - 2) ** 2 + b + run % 3 / 10},{240 + 20 * a + 15 * b + run % 4}\n"
        for run, (a, b) in enumerate(list(itertools.product([1, 2, 3], repeat=2)) * 2)
    ]
    return "a,b,time,power\n" + "".join(rows)


def timings(gpu):
    with gzip.open(ROOT / f"models/data/native/train_times_{gpu}.csv.gz", "rt") as table:
        return "".join(itertools.islice(table, 0, 6000, 20))


def study():
    example = json.loads(block("docs/experiments.md", "json"))
    example["settings"]["out_directory"] = "tile_results"
    return json.dumps(example)


def make(folder, environment):
    files = {
        "bench.sh": BENCH_SCRIPT,
        "compiled.csv": block("docs/cutlass.md", "csv"),
        "config.json": study(),
        "h200.csv": timings("h200"),
        "ktt_output.json": ktt_output(),
        "layers.csv": "m,n,k\n16,4096,4096\n",
        "problems.json": block("docs/cutlass.md", "json"),
        "profiler.gemm.csv": PROFILER_TABLE,
        "runs.csv": runs_table(),
        "shapes.csv": "m,n,k\n16,4096,4096\n",
        "timings.csv": timings("h100"),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "bench.sh").chmod(0o755)
    (folder / "cache.json.gz").write_bytes(tuner_cache("blur"))
    (folder / "convolution_cache.json.gz").write_bytes(tuner_cache("convolution"))
    shutil.copy(ROOT / "models/data/triton/candidates.csv", folder / "mine.csv")
    shutil.copy(ROOT / "models/native-mlp.model", folder / "my.model")
    for line in [
        "doe run --config config.json --seed 42",
        "doe run --config config.json --results-dir after",
        "tune --replay cache.json.gz --budget 20 --output tuning_results.json",
        "import cache.json.gz convolution_cache.json.gz ktt_output.json",
        "import cache.json.gz --store node1.db",
        "import ktt_output.json --store node2.db",
        "import timings.csv --store timings.db",
    ]:
        subprocess.run([TILEWISE, *line.split()], cwd=folder, env=environment, check=True)
    for name in ["more.db", "triton.db", "all.shard-1-of-8.db"]:
        shutil.copy(folder / "timings.db", folder / name)
