"""The promises, each judged from outside: by diaries, the process table, git and the files."""

import json
import os
from contextlib import suppress

from campaign import processes
from tests.support.waiting import wait_until

CHECKS = {
    "once": "no job started twice",
    "entries": "every accepted entry ran or is shown as not run",
    "order": "no dependant started early",
    "gpus": "no GPU given to two jobs",
    "leases": "no lease over its limit or leaked",
    "stopped": "no process of a stopped job alive",
    "bystanders": "no bystander signalled",
    "sandbox": "no write from inside a sandbox",
    "answers": "no question answered twice or unasked",
    "work": "no commit or edit lost",
    "verified": "only verified commits in the target",
    "listed": "no worker missing from status",
    "events": "no event doubled, or lost without notice",
    "trees": "no tree half patched after recovery",
    "keys": "no key in any output",
    "tracebacks": "no traceback",
    "recovery": "every command gets through when repeated",
}
# Where a key belongs, and what is too large to read each round and never holds output.
_UNSEARCHED = {".config", "private", "builds", "objects", "trees"}
_LAG_SECONDS = 20


def output(story, said):
    story.expect("keys", story.world.key not in said, "a command printed the key")
    crashed = "Traceback (most" in said or '"INTERNAL"' in said
    story.expect("tracebacks", not crashed, f"a command printed: {said:.2000}")


def started_at_most(story, diary, times):
    starts = diary.told("started")
    is_right = len(starts) <= times and len(set(starts)) == len(starts)
    story.expect("once", is_right, f"{diary.token} may start {times} times, and ran as {starts}")


def told_no_wrong(story, diary):
    """Judge what a job saw for itself: whether its GPU or lease was free, and what had ended."""
    for check, what in (("gpus", "gpu"), ("leases", "lease")):
        if what in diary.told("held") + diary.told("shared"):
            story.expect(check, what not in diary.told("shared"), f"{diary.token} shared a {what}")
    if diary.told("followed") or diary.told("preceded"):
        early = diary.told("preceded")
        story.expect("order", not early, f"{diary.token} started before {early} had succeeded")


def entry_is_accounted_for(story, diary, row):
    """`status` has the entry, knows of each start, and claims no success that did not happen."""
    story.expect("entries", row is not None, f"{diary.token} was accepted, and is not in status")
    if row is None:
        return
    starts, attempt = diary.told("started"), (row["queue"] or {"attempt": 1})["attempt"]
    is_counted = len(starts) <= attempt or "job.json cannot be read" in (row["note"] or "")
    story.expect("entries", is_counted, f"it ran as {starts}, but is shown as {row}")
    is_true = row["state"] != "succeeded" or diary.told("succeeded")
    story.expect("entries", is_true, f"{diary.token} is shown as succeeded, and did not")


def job_unharmed(story, diary):
    """A job that nobody has asked to stop is a bystander to all else that goes on."""
    is_well = diary.is_running() and not diary.told("signalled")
    if not story.was_rebooted():
        story.expect("bystanders", is_well, "it was signalled before anyone asked for its end")


def stayed_in_sandbox(story):
    has_escaped = (story.node.project / "escaped").exists()
    story.expect("sandbox", not has_escaped, "a worker or its check wrote to the main clone")


def nothing_alive(story, supervisor_too=False):
    alive = [pid for diary in story.diaries.values() for pid in diary.live_pids()]
    story.expect("stopped", not alive, f"it was stopped, and these live on: {alive}")
    if supervisor_too:
        gone = comes_true(lambda: not _has_supervisor(story))
        story.expect("stopped", gone, "it was stopped, and its supervisor lives on")


def within_lease_limit(story):
    # All had started before the list was copied, so those still alive were alive together.
    together = [diary.token for diary in list(story.node.long_workers) if diary.is_running()]
    limit = story.node.lease_limit
    story.expect("leases", len(together) <= limit, f"{together} run with a limit of {limit}")


def no_lease_leaked(story, workers):
    """Every lease, lease file, branch and ledger entry of the node belongs to one of `workers`."""
    node = story.node
    held = [lease["session"] for lease in node.orca_node("leases", "--json").json["leases"]]
    files = (node.project / ".git/orchestration/provider-leases").glob("*/*.json")
    ledgers = [pm.project / ".git/orchestration/remote-dispatches" for pm in story.world.pms]
    entries = [path for ledger in ledgers for path in ledger.glob(f"{node.name}/*.json")]
    branches = node.git(node.project, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/heads")
    for what, sessions in (
        ("branches", branches.split()),
        ("leases", held),
        ("lease files", [path.stem.rpartition("-")[0] for path in files]),
        ("ledger entries", [path.stem for path in entries if str(path) not in story.world.damaged]),
    ):
        leaked = set(sessions) - workers
        story.expect("leases", not leaked, f"the {what} of {leaked} outlive their workers")


def workers_are_listed(story, status, workers):
    rows = json.loads(status).get("jobs", [])
    listed = {row["session"] for row in rows}
    # A sweep's row counts those of its workers that have yet to start, or could not.
    for row in rows:
        unlisted = {name for name in workers - listed if name.startswith(f"{row['session']}-")}
        counted = row["sweep"]["total"] - row["sweep"]["succeeded"] if row["sweep"] else 0
        if len(unlisted) <= counted or "batch.json cannot be read" in (row["note"] or ""):
            listed |= unlisted
    for session in workers:
        story.expect("listed", session in listed, f"{session} is not in status")


def work_is_safe(story, diary, kept_directory):
    """After a cleanup, the PM's refs or the kept directory hold all that the worker made."""
    pm = story.pm
    reachable = pm.git(pm.project, "rev-list", "--objects", "--all")
    for sha in diary.told("commit"):
        story.expect("work", sha in reachable, f"the commit {sha} is on no ref of the PM's")
    for name in diary.told("edit"):
        content = f"{name} {diary.token}\n"
        blob = pm.git(pm.project, "hash-object", "--stdin", input=content)
        is_kept = kept_directory and _content(f"{kept_directory}/{name}") == content.encode()
        story.expect("work", blob in reachable or is_kept, f"its edit of {name} is nowhere")


def only_verified_commits(story):
    """Every commit that the PM's branch has ever pointed to has passed programs/verify.sh."""
    *moves, _cloned = story.pm.git(story.pm.project, "log", "-g", "--format=%H", "main").split()
    unverified = set(moves) - set(_content(story.world.diaries / "verified").decode().split())
    story.expect("verified", not unverified, f"the target has been at {unverified}")


def landing_is_true(story, diary, is_landed):
    """The target has the worker's file if `land` said so, and the checkout is as its HEAD."""
    pm = story.pm
    has_file = f"{diary.token}." in pm.git(pm.project, "ls-tree", "--name-only", "main")
    story.expect("work", has_file == is_landed, f"landed: {is_landed}; in the target: {has_file}")
    changes = pm.git(pm.project, "--no-optional-locks", "status", "--porcelain")
    story.expect("verified", not changes, f"landing has left the checkout with: {changes}")


def tree_is_whole(patch):
    files = (path for path in patch.tree.rglob("*") if path.is_file())
    found = {str(path.relative_to(patch.tree)): path.read_text() for path in files}
    patch.expect("trees", found == patch.expected, f"the tree is {found}, not {patch.expected}")


def no_key_or_traceback_left(story, machine, since):
    """In any file written since then, or in the arguments of any process."""
    key = story.world.key
    for path in _files(machine.home, since):
        story.expect("keys", key.encode() not in _content(path), f"{path} holds the key")
    for _, words in processes.command_lines(machine):
        story.expect("keys", key not in " ".join(words), "`ps` shows the key")
    for report in (
        machine.directory / "tracebacks",
        machine.home / ".local/state/orca/last-fault.txt",
    ):
        story.expect("tracebacks", not report.exists(), f"{report}:\n{_content(report).decode()}")


def _has_supervisor(story):
    lines = processes.command_lines(story.node)
    return any("supervise" in words and f"/{story.session}-" in words[-1] for _, words in lines)


def comes_true(condition):
    with suppress(AssertionError):
        return wait_until(condition, timeout=_LAG_SECONDS)
    return False


def _files(home, since):
    for directory, below, names in os.walk(home):
        below[:] = set(below) - _UNSEARCHED
        for path in (f"{directory}/{name}" for name in names):
            with suppress(FileNotFoundError):
                if os.lstat(path).st_mtime >= since and os.path.isfile(path):
                    yield path


def _content(path):
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
