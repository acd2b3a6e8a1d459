#!/bin/sh
# Build build/orca-node.pyz for this machine, or for a target such as cp312-macos-arm64.
set -eu
. "$(dirname "$0")/setup.sh"
use_venv
cd "$root"
exec python -m controller.archive.building build/orca-node.pyz "$@"
