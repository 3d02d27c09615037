"""Draws the README's plot.

tilewise bench --problems bench/shapes.csv --format csv | plot_speedups.py H100 > speedup.svg
"""

import csv
import statistics
import sys

import matplotlib.pyplot as plt

BANDS = (
    (64, "m up to 64", "#1b6ca8"),
    (256, "m 65 to 256", "#2e9e6b"),
    (2**31, "larger", "#d9822b"),
)


def main(card: str) -> None:
    rows = list(csv.DictReader(sys.stdin))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speedup", "font.size": 10})
    figure, axes = plt.subplots(figsize=(7.5, 3.6), layout="constrained")
    low = 0
    for high, label, colour in BANDS:
        band = [row for row in rows if low < int(row["m"]) <= high]
        times = [float(row["cublaslt_first_us"]) for row in band]
        axes.scatter(times, [float(row["speedup"]) for row in band], 18, colour, label=label)
        low = high
    mean = statistics.geometric_mean(float(row["speedup"]) for row in rows)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.axhline(mean, color="grey", linestyle="--", label=f"geometric mean {mean:.2f}")
    axes.set(xscale="log", xlabel="cuBLASLt's time, µs", ylabel="speedup over cuBLASLt")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(f"{len(rows)} BF16 problems on an {card}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(sys.stdout, format="svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
