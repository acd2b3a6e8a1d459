# job.sh KIND TOKEN DIARY: a `brief` job, a `long` job or a `worker`.
# It tells DIARY, which is on a disk that is never filled, what it has really done.
kind=$1 token=$2 diary=$3
ulimit -S -f unlimited
tell() { echo "$*" >>"$diary"; }
insist() { until "$@" 2>/dev/null; do sleep 0.1; done; }
write() { echo "$1 $token" >"$1"; }
edit() { insist write "$1" && tell "edit $1"; }
commit() {
    insist write "$1"
    insist git add "$1"
    insist git commit -q --allow-empty -m "Add $1"
    tell "commit $(git rev-parse HEAD)"
}
linger() { exec -a "$token" sleep 3600; }

trap 'tell signalled; exit' TERM INT QUIT
tell "started $$"
echo "the job's own output"
[ "$kind" != brief ] || exit 0

# One ignores TERM, one leaves the session and its parent, and one drops the job's tag.
(trap '' TERM; linger) &
(setsid bash -c 'exec -a "$0" sleep 3600' "$token" &)
(unset ORCA_JOB_ID; linger) &

if [ "$kind" = worker ]; then
    tell "key ${#ANTHROPIC_AUTH_TOKEN}"
    commit committed.txt
    edit README.md
    edit untracked.txt
    edit result.ignored
    trap 'tell signalled; write last-words.txt && tell "edit last-words.txt"; exit' TERM INT QUIT
    # It saves its work alone, so that a stop need not wait out the grace period.
    kill -KILL %1
fi
tell ready
wait
