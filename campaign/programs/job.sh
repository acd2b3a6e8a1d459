# job.sh KIND DIARIES NODE [ARGUMENT...] TOKEN, where KIND is one of the functions at the end.
# It tells its diary, which is on a disk that is never filled, what it has really done.
kind=$1 diaries=$2 node=$3 token=${*: -1}
shift 3
ulimit -S -f unlimited
tell() { echo "$*" >>"$diaries/$token"; }
insist() { until "$@" 2>/dev/null; do sleep 0.1; done; }
write() { echo "$1 $token" >"$1"; }
edit() { insist write "$1" && tell "edit $1"; }
commit() {
    insist write "$1"
    insist git add "$1"
    insist git commit -q --allow-empty -m "Add $1"
    tell "commit $(git rev-parse HEAD)"
}
report_done() { echo '{"status": "done"}' >.orca-worker/STATUS.json; }
linger() { exec -a "$token" sleep 3600; }

# hold WHAT NAME...: use one of these, as a GPU or a lease is used. Its lock dies with the process.
hold() {
    for name in "${@:2}"; do
        exec 9>>"$diaries/${SLURMD_NODENAME:-$node}-$1-$name.lock"
        if flock -n 9; then
            tell "held $1"
            sleep 0.3 9>&-
            exec 9>&-
            return
        fi
    done
    tell "shared $1"
}

# One ignores TERM, one leaves the session and its parent, and one drops the job's tag.
start_children() {
    (trap '' TERM; linger) &
    (setsid bash -c 'exec -a "$0" sleep 3600' "$token" &)
    (unset ORCA_JOB_ID; linger) &
}

brief() { :; }

long() {
    start_children
    tell ready
    wait
}

worker() {
    start_children
    tell "key ${#ANTHROPIC_AUTH_TOKEN}"
    commit committed.txt
    edit README.md
    edit untracked.txt
    edit result.ignored
    trap 'tell signalled; write last-words.txt && tell "edit last-words.txt"; exit' TERM INT QUIT
    # It saves its work alone, so that a stop need not wait out the grace period.
    kill -KILL %1
    tell ready
    wait
}

# point steady|flaky: the second point of a flaky sweep fails at its first try.
point() {
    hold gpu "${CUDA_VISIBLE_DEVICES:?}"
    if [[ $1 == flaky && $token == *-2 && $(grep -c ^started "$diaries/$token") == 1 ]]; then
        exit 1
    fi
    tell succeeded
}

# dependant TOKEN...: the jobs that it comes after.
dependant() {
    for earlier in "${@:1:$#-1}"; do
        grep -qs ^succeeded "$diaries/$earlier" && tell "followed $earlier" || tell "preceded $earlier"
    done
    tell succeeded
}

# finisher ENDING LEASES: commits a file whose name has that ending.
finisher() {
    hold lease $(seq "$2")
    commit "$token.$1"
    insist report_done
    tell succeeded
}

asker() {
    for number in 1 2; do
        # A terminal that is lost ends the agent.
        read -r -p "Shall I take step $number? (y/n) " answer || exit 1
        tell "answered $number $answer"
        clear
    done
    commit "$token.txt"
    insist report_done
}

# A sandbox has to stop this.
[ -z "$MUST_BE_CONFINED" ] || : 2>/dev/null >"$diaries/../nodes/$node/home/project/escaped"

trap 'tell signalled; exit 1' TERM INT QUIT
tell "started $ORCA_JOB_ID"
echo "the job's own output"
"$kind" "$@"
