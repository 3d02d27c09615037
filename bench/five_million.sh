#!/usr/bin/env bash
# Imports five million invented timings, and trains both rankers on the store. Prints what each step
# takes. The times are nonsense, and so are the models. It needs GNU time, and 2 GB in TMPDIR.
#
#     bench/five_million.sh [TILEWISE]

set -euo pipefail
tilewise=${1:-build/tilewise}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# A real plan of 50,000 kernels, again at each of 100 depths.
"$tilewise" collect --draw 200 --kernels 250 --device h100 --dry-run >"$folder/plan.csv"
awk -F, -v OFS=, 'NR == 1 { print $0, "us"; next } { rows[NR] = $0 }
  END {
    for (depth = 0; depth < 100; ++depth)
      for (row = 2; row <= NR; ++row) {
        $0 = rows[row]
        $3 += 256 * depth
        print $0, (3 + $1 * $2 * $3 / 2e8) * (1 + rand())
      }
  }' "$folder/plan.csv" >"$folder/timings.csv"

measured() { command time -f "$1: %e s, %U + %S s of CPU, %M KiB" "$tilewise" "$@"; }
measured import "$folder/timings.csv" --store "$folder/store.db"
for ranker in gbdt mlp; do
  measured train "$folder/store.db" --ranker $ranker --rounds 2 --output "$folder/$ranker.model"
done
