# shellcheck shell=bash
# What the other scripts share.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034
build=$(realpath -m "${TILEWISE_BUILD_DIR:-$root/build}")
venv=$root/.venv

have() { command -v "$1" >/dev/null; }

say() { echo "${0##*/}: $*" >&2; }

# Prints the comment at the top of the calling script.
usage() { sed -n '2,/^$/s/^# \{0,1\}//p' "$0"; }

# Prints the first of the named programs that is in .venv or on the PATH.
find_tool() {
  local name
  for name; do
    PATH=$venv/bin:$PATH command -v "$name" && return
  done
  return 1
}
