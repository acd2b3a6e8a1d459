#!/bin/sh
# Run the fault campaign: scripts/faults.sh [--seed N] [--faults N] [--seconds S] [--break [CHECK...]]
set -eu
. "$(dirname "$0")/setup.sh"
need_test_programs
use_venv dev
cd "$root"
exec python -m campaign "$@"
