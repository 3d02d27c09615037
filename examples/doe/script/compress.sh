#!/bin/sh
# A test script: it is called as `compress.sh --level 6 --lines 20000 --out results/run_1.json`.
set -eu

while [ $# -gt 0 ]; do
  case $1 in
    --level) level=$2 ;;
    --lines) lines=$2 ;;
    --out) out=$2 ;;
  esac
  shift 2
done

start=$(date +%s%N)
bytes=$(seq "$lines" | gzip "-$level" | wc -c)
end=$(date +%s%N)

printf '{"milliseconds": %de-6, "bytes_per_line": %de-4}\n' \
  "$((end - start))" "$((10000 * bytes / lines))" >"$out"
