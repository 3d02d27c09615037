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

# Installs packages into that environment, which it first makes with TILEWISE_PYTHON or Python 3.12.
install_into() {
  local uv
  uv=$(find_tool uv) || { say "uv is missing; run 'pip install uv'" && return 1; }
  [[ -d $1 ]] || "$uv" venv --quiet --python "${TILEWISE_PYTHON:-3.12}" "$1"
  "$uv" pip install --quiet --python "$@"
}

# Installs a wheel into that environment, and runs pytest there with the other arguments.
test_wheel_in() {
  install_into "$1" --reinstall-package tilewise "$2" numpy pytest &&
    (cd "$root" && env -u PYTHONDONTWRITEBYTECODE -u PYTHONPATH "$1/bin/python" -m pytest -q "${@:3}")
}
