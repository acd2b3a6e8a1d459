#!/bin/sh
# Measure the speed targets: scripts/bench.sh [--quick] [AREA...]
set -eu
. "$(dirname "$0")/setup.sh"
need_test_programs
use_venv dev,bench
cd "$root"
exec python -m benchmarks "$@"
