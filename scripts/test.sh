#!/bin/sh
# Every check: lint, format, types, import layers, tests and the shortest fault campaign.
# With arguments, only pytest with them.
set -eu
. "$(dirname "$0")/setup.sh"
need_test_programs
use_venv dev
cd "$root"

if [ $# -gt 0 ]; then
    exec python -m pytest "$@"
fi
ruff check .
ruff format --check .
mypy
lint-imports
# Many tests wait on other processes, so there are more workers than cores.
cores=$(getconf _NPROCESSORS_ONLN)
python -m pytest --numprocesses "$((cores < 6 ? cores * 2 : 12))" --dist worksteal
[ "$(uname)" != Linux ] || python -m campaign --faults 40
