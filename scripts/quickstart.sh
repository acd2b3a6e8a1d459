#!/bin/sh
# The main job from start to end on the node `local`. It needs no ssh, key or account, and works in
# a scratch home with its own tmux server, which it removes afterwards.
set -eu
. "$(dirname "$0")/setup.sh"
need git tmux
use_venv

scratch=$(mktemp -d /tmp/orca-quickstart.XXXXXX)
mkdir "$scratch/home" "$scratch/project"

in_scratch() {
    env -i HOME="$scratch/home" TMUX_TMPDIR="$scratch" PATH="$PATH" SHELL=/bin/sh \
        TERM="${TERM:-dumb}" LANG="${LANG:-C}" NO_COLOR="${NO_COLOR:-}" \
        SPAWN_WORKER_MEM_BUDGET_BYTES=0 "$@"
}

tidy() {
    in_scratch tmux kill-server 2>/dev/null || true
    rm -rf "$scratch"
}
trap tidy EXIT
trap 'exit 130' INT TERM

show() {
    printf '\n$ %s\n' "$1"
    in_scratch sh -c "$1"
}

# pip may need your own settings to find an index, so the archive is built outside the scratch home.
python -c 'import sys
from pathlib import Path
from controller.archive import building
from controller.archive.installer import this_target
building.archive(building.Target.parse(this_target()), Path(sys.argv[1]))' "$scratch/home/.cache/orca-fleet"

# The built-in policy lets a person or a coding agent dispatch, but not a script such as this.
mkdir -p "$scratch/home/.config/orca-fleet"
python -c 'import sys, msgspec
from node_agent.system.config import policy
rules = policy.built_in()
rules.hosts = dict.fromkeys([*rules.hosts, "script"], ["custom"])
sys.stdout.buffer.write(msgspec.json.encode(rules))' >"$scratch/home/.config/orca-fleet/harness-backend-policy.json"

cd "$scratch/project"
in_scratch sh -ec '
    git config --global user.name Quickstart
    git config --global user.email quickstart@example.invalid
    git -c init.defaultBranch=main init -q
    echo "A project." >README.md
    git add README.md
    git commit -qm "Start the project"
    # This worker is tiny, so a busy or nearly full machine may take it.
    for setting in "load_threshold 1000" "active_session_cap 1000" "min_free_disk_gb 0" "min_free_memory_percent 0"; do
        orca-ctl config set -n local $setting >/dev/null 2>&1
    done'

show "orca-ctl provision -n local"
show "orca-ctl spawn --session greet --branch greet --worker-backend custom \\
    --command 'echo Hello >hello.txt && git add hello.txt && git commit -m \"Say hello\"'"
show "orca-ctl wait greet --timeout 120"
show "orca-ctl launch clock -- 'while date; do sleep 1; done'"
show "orca-ctl status"
show "orca-ctl stop clock"
show "orca-ctl collect greet"
show "orca-ctl cleanup greet"
show "git --no-pager log --all --oneline"

printf '\nThat was all in a scratch directory. For a real machine, from one of your repositories:\n'
printf '  %s provision -n HOST\n' "$venv/bin/orca-ctl"
