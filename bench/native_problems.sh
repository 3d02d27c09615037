#!/usr/bin/env bash
# Usage: bench/native_problems.sh SEED [COLLECT_OPTION...] > problems.csv
# Draws the problems that the native family is timed on for training, of every kind, in a seeded
# order. None has the n and k of a benchmark. The options may add --layers and --exclude tables.

set -euo pipefail
cd "$(dirname "$0")/.."
seed=$1
shift
options=("$@")

draw() {
  seed=$((seed + 1000))
  "${TILEWISE:-build/tilewise}" collect --dry-run --kernels 1 --device h100 --seed "$seed" \
    --exclude bench/shapes.csv --exclude bench/deepseek_fp8.csv "${options[@]}" --draw "$@" |
    tail -n +2 | cut -d, -f1-13
}

echo m,n,k,dtype,a_layout,b_layout,epilogue,out_dtype,scaling,fast_accumulation,batch,grouping,expected_m
{
  draw 400
  draw 10 --dtype f16
  draw 45 --b-layout row
  draw 30 --a-layout col --b-layout row
  draw 25 --a-layout col
  draw 25 --epilogue bias_gelu
  draw 12 --epilogue bias
  draw 12 --epilogue residual
  draw 10 --epilogue swiglu
  draw 35 --dtype e4m3 --scaling tensor
  draw 20 --dtype e4m3 --scaling tensor --fast-accumulation
  draw 40 --dtype e4m3 --scaling block
  draw 8 --dtype tf32
  draw 10 --batch 4
  draw 10 --batch 24
} | python3 -c 'import random, sys
rows = sys.stdin.readlines()
random.Random(sys.argv[1]).shuffle(rows)
sys.stdout.writelines(rows)' "$seed"
