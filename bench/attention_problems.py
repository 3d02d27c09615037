"""Prints random problems for `tilewise collect --family attention`.

    python bench/attention_problems.py COUNT SEED

No context is a multiple of 128, as all of the benchmarks' are.
"""

import random
import sys

MOST_CACHE_BYTES = 5e8


def main() -> None:
    count, seed = map(int, sys.argv[1:])
    rng = random.Random(seed)
    print("batch,context,heads,kv_heads,head_size,tokens")
    while count > 0:
        batch, context = round(256 ** rng.random() ** 1.3), round(32 * 2048 ** rng.random())
        kv_heads, size = rng.choice([1, 2, 4, 4, 8, 8, 8, 16, 32]), rng.choice([64, 128, 128, 256])
        heads = kv_heads * rng.choice([1, 2, 4, 4, 6, 8, 8, 16])
        fits = heads <= 128 and 4 * batch * context * kv_heads * size <= MOST_CACHE_BYTES
        if fits and context % 128 != 0:
            print(batch, context, heads, kv_heads, size, rng.choice([1] * 7 + [2, 4, 8]), sep=",")
            count -= 1


if __name__ == "__main__":
    main()
