#!/bin/sh
# Measure the speed targets: scripts/bench.sh [--quick] [AREA...]
set -eu
. "$(dirname "$0")/setup.sh"
need_test_programs
need tsp:task-spooler
use_venv dev,bench
# Debian has no pueue.
pueue=${ORCA_TEST_CACHE:-$root/build/test-cache}/pueue
if [ ! -x "$pueue/bin/pueued" ] && ! command -v pueued >/dev/null && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$pueue" --channel conda-forge pueue >&2
fi
cd "$root"
exec python -m benchmarks "$@"
