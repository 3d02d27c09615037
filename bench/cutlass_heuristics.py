"""Races our pick from the whole CUTLASS space against nvMatmulHeuristics' first pick.

    pip install --no-deps nvidia-matmul-heuristics nvidia-cutlass
    cmake --build build --target cutlass_race_bench
    python bench/cutlass_heuristics.py run FOLDER

The problems are the plain BF16 row/col ones of the validation set. `run` takes the steps `plan`,
`compile`, `time` and `report`, which can also be taken one at a time. Only `time` needs an H100.
"""

import argparse
import csv
import importlib
import random
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "models/data/cutlass"
SELECTORS = ("default", "unguarded", "analytical", "heuristics", "heuristics_transposed")

Row = dict[str, str]
Size = tuple[int, int, int]


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def size_of(row: Row) -> Size:
    return int(row["m"]), int(row["n"]), int(row["k"])


def ask_heuristics(sizes: list[Size]) -> list[dict[str, object]]:
    """Its first pick through CUTLASS's own provider, for each problem and for its transpose."""
    library = importlib.import_module("cutlass_library.library")
    provider = importlib.import_module("cutlass_library.heuristics_provider")
    heuristics = provider.MatmulHeuristics("H100_SXM")
    bf16, f32 = library.DataType.bf16, library.DataType.f32
    row, column = library.LayoutType.RowMajor, library.LayoutType.ColumnMajor
    picks: list[dict[str, object]] = []
    for m, n, k in sizes:
        for swap, shape, result in ((0, (m, n, k), row), (1, (n, m, k), column)):
            types = (bf16, bf16, f32, bf16, bf16)
            pick = heuristics.get_configs(*shape, 1, types, (row, column, result), 8, 8, True)[0]
            picks.append(
                {"m": m, "n": n, "k": k, "swap_ab": swap}
                | {f"tile_{axis}": pick[f"cta_tile_{axis}"] for axis in "mnk"}
                | {f"cluster_{axis}": pick[f"cluster_{axis}"] for axis in "mn"}
                | {"raster": pick["raster_order"][-1], "swizzle": pick["swizzle_size"]}
                # The planner tries each schedule, with as many stages as fit.
                | {"split_k": pick["split_k_slices"], "stages": 2, "schedule": "pingpong"}
            )
    return picks


def plan(folder: Path, race: Path) -> None:
    plain = {"dtype": "bf16", "a_layout": "row", "b_layout": "col", "epilogue": "none"}
    problems = read_rows(DATA / "validation_problems.csv")
    picks = ask_heuristics([size_of(row) for row in problems if plain.items() <= row.items()])
    with (folder / "heuristics.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(picks[0]))
        writer.writeheader()
        writer.writerows(picks)
    with (folder / "plan.csv").open("w") as file:
        inputs = [folder / "heuristics.csv", DATA / "validation_times.csv.gz"]
        subprocess.run([race, "plan", *inputs], stdout=file, check=True)


def regrets_by_role(rows: list[Row]) -> dict[str, dict[Size, float]]:
    """A role's best time on a problem, over the best time of any kernel on it, less 1."""
    times: dict[str, dict[Size, float]] = defaultdict(dict)
    for row in rows:
        if not row["us"]:
            continue
        time, size = float(row["us"]), size_of(row)
        for role in (row["role"], "best"):
            times[role][size] = min(time, times[role].get(size, time))
    return {
        role: {size: time / times["best"][size] - 1 for size, time in by_size.items()}
        for role, by_size in times.items()
    }


def reduction(pairs: list[tuple[float, float]]) -> float:
    return 1 - sum(ours for ours, _ in pairs) / max(sum(theirs for _, theirs in pairs), 1e-9)


def report(folder: Path) -> None:
    rows = read_rows(folder / "times.csv")
    regrets = regrets_by_role(rows)
    # Without its fastest measured kernel, a problem's best would flatter everyone.
    sizes = sorted(regrets.get("measured", {}))
    failed = sum(row["fault"] == "failed" for row in rows)
    print(f"{len(sizes)} of {len({size_of(row) for row in rows})} problems; {failed} rows failed\n")
    print("| Pick | Problems | Kernels timed | Mean regret | Median | Worst |")
    print("|---|---|---|---|---|---|")
    for role in (*SELECTORS, "measured"):
        values = [regrets[role][size] for size in sizes if size in regrets.get(role, {})]
        own = [row for row in rows if row["role"] == role]
        if values:
            print(
                f"| {role} | {len(values)} | {sum(bool(row['us']) for row in own)} of {len(own)} "
                f"| {statistics.mean(values):.1%} | {statistics.median(values):.1%} "
                f"| {max(values):.1%} |"
            )
    print()
    for rival in SELECTORS[1:]:
        ours, theirs = regrets.get("default", {}), regrets.get(rival, {})
        pairs = [(ours[size], theirs[size]) for size in sizes if size in ours and size in theirs]
        if not pairs:
            continue
        draw = random.Random(1)
        resampled = sorted(reduction(draw.choices(pairs, k=len(pairs))) for _ in range(2000))
        print(
            f"default has {reduction(pairs):.1%} less regret than {rival} on {len(pairs)} problems "
            f"(95% interval {resampled[50]:.0%} to {resampled[-51]:.0%})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=("run", "plan", "compile", "time", "report"))
    parser.add_argument("folder", type=Path, help="for plan.csv and times.csv")
    parser.add_argument("--race", type=Path, default=ROOT / "build/cutlass_race_bench")
    arguments = parser.parse_args()
    folder, race = arguments.folder, arguments.race
    folder.mkdir(parents=True, exist_ok=True)
    if arguments.step in ("run", "plan"):
        plan(folder, race)
    if arguments.step in ("run", "compile"):
        subprocess.run([race, "compile", folder / "plan.csv"], check=True)
    if arguments.step in ("run", "time"):
        with (folder / "times.csv").open("w") as file:
            subprocess.run([race, "time", folder / "plan.csv"], stdout=file, check=True)
    if arguments.step in ("run", "report"):
        report(folder)


if __name__ == "__main__":
    main()
