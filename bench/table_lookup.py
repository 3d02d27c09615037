"""What a lookup in a dispatch table costs, from its C++ header and from Python.

Usage: python bench/table_lookup.py [TABLE.json]   (which is kept, for dispatch_bench)
"""

import math
import random
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import tilewise

PROGRAM = """
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <vector>
#include "sizes.h"

int main(int, char** words) {
  const std::string device = words[1];
  std::mt19937 random;
  std::vector<int> sizes(3 << 16);
  for (int& size : sizes) size = (16 + random() % 16) << (random() % 8);
  double least = 1e9;
  long total = 0;
  for (int round = 0; round < 50; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < sizes.size(); i += 3) {
      total += sizes::lookup(device.c_str(), sizes[i], sizes[i + 1], sizes[i + 2])->tile_m;
    }
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    least = std::min(least, taken.count() / (sizes.size() / 3));
  }
  std::printf("C++ header  %4.0f ns\\n", least);
  return total == 0;
}
"""


def cost(m: int, n: int, k: int, tile_m: int, tile_n: int, tile_k: int) -> float:
    tiles = [(m, tile_m), (n, tile_n), (k, tile_k)]
    return 1 + sum(math.log2(tile / math.sqrt(size)) ** 2 for size, tile in tiles)


def main(folder: Path) -> None:
    chance = random.Random(0)
    ends = [dict.fromkeys("mnk", size) for size in (16, 4096)]
    sizes = ends + [{name: 16 << chance.randrange(9) for name in "mnk"} for _ in range(10)]
    space = {f"tile_{name}": [4, 8, 16, 32, 64] for name in "mnk"}
    paths = [folder / "sizes.h", *map(Path, sys.argv[1:])]
    tilewise.tune_sizes(cost, space, sizes=sizes, budget=180, table=paths)
    table = tilewise.Table(paths[0])

    (folder / "main.cpp").write_text(PROGRAM)
    subprocess.run(["c++", "-O2", "-std=c++17", "main.cpp", "-o", "main"], cwd=folder, check=True)
    subprocess.run([folder / "main", table.device], check=True)
    seconds = timeit.repeat(
        "table.lookup(m=700, n=3000, k=96)", number=5000, repeat=50, globals={"table": table}
    )
    print(f"Python      {1e9 * min(seconds) / 5000:4.0f} ns")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
