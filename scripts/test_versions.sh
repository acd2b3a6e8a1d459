#!/bin/sh
# Run the main job with the oldest and the newest tmux, git and Codex: scripts/test_versions.sh
# Or with versions of your choice: scripts/test_versions.sh TMUX GIT CODEX
# It needs micromamba and npm, and so is not a part of CI. What it installs stays in build/versions.
set -eu
. "$(dirname "$0")/setup.sh"
need_test_programs
need node:nodejs npm
use_venv dev
cd "$root"

if [ $# != 0 ] && [ $# != 3 ]; then
    echo "Usage: $0 [TMUX GIT CODEX], each a version or 'latest'" >&2
    exit 64
fi
if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, which fetches tmux and git from conda-forge." >&2
    exit 3
fi

# link_program NAME VERSION DIRECTORY puts that release in DIRECTORY, without its dependencies.
link_program() {
    prefix=$root/build/versions/$1-$2
    if [ "$2" = latest ]; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1"
    elif [ ! -x "$prefix/bin/$1" ]; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1==$2"
    fi
    ln -sf "$prefix/bin/$1" "$3/$1"
}

try_versions() (
    # Test machines are copied from a cached one, which remembers where tmux and git were.
    export ORCA_TEST_CACHE="$root/build/versions/with-$1-$2"
    mkdir -p "$ORCA_TEST_CACHE/bin"
    link_program tmux "$1" "$ORCA_TEST_CACHE/bin"
    link_program git "$2" "$ORCA_TEST_CACHE/bin"
    PATH=$ORCA_TEST_CACHE/bin:$PATH
    ORCA_TEST_CODEX=$(npm view "@openai/codex@$3" version)
    export ORCA_TEST_CODEX
    echo "$(tmux -V), $(git --version), Codex $ORCA_TEST_CODEX"
    # As in CI, a missing program fails a test that would otherwise be skipped.
    CI=1 python -m pytest --quiet tests/versions/main_job.py tests/jobs/test_tmux_settings.py \
        tests/repos/test_git_bundle.py
)

if [ $# = 3 ]; then
    try_versions "$@"
else
    try_versions 3.1 2.18.0 0.153.4 # conda-forge has no older tmux.
    try_versions latest latest latest
fi
