"""Prints seeded random problems with packed weights, unpadded groups or block scales.

    python bench/layer_problems.py SEED SHARE [large] > problems.csv

SHARE scales how many there are. `large` gives FP8 GEMMs of prefill and training instead. Each n,
or each gated half, is an odd multiple of 128. So is each k under 2,048, and the others are of 256.
That leaves out the benchmarks' layers.
"""

import math
import random
import sys

# The type, the epilogue, the scaling, the grouping, and how many.
KINDS = [
    ("bf16*int4_g128", "none", "none", "none", 70),
    ("bf16*mxfp4", "none", "none", "none", 40),
    ("bf16*int4_g128", "swiglu", "none", "none", 20),
    ("bf16*int4_g128_zp", "residual", "none", "none", 20),
    ("bf16*int8_g128", "none", "none", "none", 15),
    ("bf16", "swiglu", "none", "unpadded_gathered", 30),
    ("bf16", "none", "none", "unpadded", 30),
    ("e4m3", "swiglu", "block", "unpadded_gathered", 25),
    ("e4m3", "none", "block", "unpadded", 25),
    ("bf16*mxfp4", "swiglu", "none", "unpadded_gathered", 25),
    ("bf16*mxfp4", "none", "none", "unpadded", 25),
    ("bf16", "none", "none", "along_k", 15),
    ("e4m3", "none", "block", "none", 60),
    ("e4m3", "swiglu", "block", "none", 12),
]
# The scaling, the result's type and the epilogue, and how many. The second is a weight's gradient.
LARGE_KINDS = [("block,bf16,none", 140), ("block_1x128,f32,residual", 50)]
MOST_WEIGHTS = 4e8
MOST_PRODUCTS = 1.5e11


def size(rng: random.Random, low: int, high: int) -> int:
    return round(low * math.pow(high / low, rng.random()))


def odd_multiple(value: int, step: int) -> int:
    return (value // step | 1) * step


def draw(rng: random.Random, grouping: str, is_gated: bool) -> tuple[int, int, int, int, int]:
    """Gives m, n, k, the groups and top-k."""
    while True:
        groups = 1 if grouping == "none" else rng.choice([8, 16, 32, 64, 128, 256])
        top_k = 1 if groups == 1 else 2 if groups == 8 else rng.choice([4, 6, 8])
        m = top_k * size(rng, 1, rng.choice([64, 512, 8192]))
        n = odd_multiple(size(rng, 1024, 32768), 128)
        n *= 2 if is_gated else 1
        k = size(rng, 512 if groups > 1 else 1024, 16384)
        k = odd_multiple(k, 128 if k < 2048 else 256)
        fits = groups * n * k <= MOST_WEIGHTS and m * n * k <= MOST_PRODUCTS
        if fits and (grouping != "along_k" or m >= 16 * groups):
            return m, n, k, groups, top_k


def print_large(rng: random.Random, share: float) -> None:
    print("m,n,k,dtype,scaling,out_dtype,epilogue")
    for kind, count in LARGE_KINDS:
        left = round(count * share)
        while left > 0:
            m, n = 8 * size(rng, 24, 1024), odd_multiple(size(rng, 1024, 16384), 128)
            k = odd_multiple(size(rng, 512, 16384), 256)
            if m * n * k <= MOST_PRODUCTS:
                print(f"{m},{n},{k},e4m3,{kind}")
                left -= 1


def main() -> None:
    rng, share = random.Random(int(sys.argv[1])), float(sys.argv[2])
    if sys.argv[3:] == ["large"]:
        return print_large(rng, share)
    rows = []
    for dtype, epilogue, scaling, grouping, count in KINDS:
        for _ in range(round(count * share)):
            m, n, k, groups, top_k = draw(rng, grouping, epilogue == "swiglu")
            layouts = "row,col"
            if grouping == "along_k":
                m, k, top_k, layouts = k, m, 1, "col,row"
            rows.append(
                f"{m},{n},{k},{dtype},{layouts},{epilogue},{scaling},{groups},{grouping},{top_k}"
            )
    rng.shuffle(rows)
    print("m,n,k,dtype,a_layout,b_layout,epilogue,scaling,batch,grouping,top_k", *rows, sep="\n")


if __name__ == "__main__":
    main()
