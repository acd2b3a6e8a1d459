"""The promises, each judged from outside: by diaries, the process table, git and the files."""

import os
from contextlib import suppress

import psutil

from tests.support.waiting import wait_until

CHECKS = {
    "once": "no job started twice",
    "leases": "no lease over its limit or leaked",
    "stopped": "no process of a stopped job alive",
    "bystanders": "no bystander signalled",
    "work": "no commit or edit lost",
    "trees": "no tree half patched after recovery",
    "keys": "no key in any output",
    "tracebacks": "no traceback",
    "recovery": "every command gets through when repeated",
}
# Where a key belongs, and what is too large to read each round and never holds output.
_UNSEARCHED = {".config", "private", "builds", "objects", "trees"}
_SUPERVISOR_SECONDS = 20


def output(story, said):
    story.expect("keys", story.world.key not in said, "a command printed the key")
    crashed = "Traceback (most" in said or '"INTERNAL"' in said
    story.expect("tracebacks", not crashed, f"a command printed: {said:.2000}")


def started_once(job):
    starts = len(job.told("started"))
    job.expect("once", starts <= 1, f"it started {starts} times")


def job_unharmed(job):
    """A job that nobody has asked to stop is a bystander to all else that goes on."""
    is_well = job.is_running() and not job.told("signalled")
    job.expect("bystanders", is_well, "it was signalled before anyone asked for its end")


def bears_token(pid, token):
    with suppress(psutil.Error):
        return token in psutil.Process(pid).cmdline()
    return False


def nothing_alive(job, supervisor_too=False):
    alive = [p.pid for p, _ in job.node.processes() if bears_token(p.pid, job.token)]
    job.expect("stopped", not alive, f"it was stopped, and these live on: {alive}")
    if supervisor_too:
        gone = _comes_true(lambda: not _supervisors(job), _SUPERVISOR_SECONDS)
        job.expect("stopped", gone, "it was stopped, and its supervisor lives on")


def within_lease_limit(worker):
    # All had started before the list was copied, so those still alive were alive together.
    together = [other.token for other in list(worker.node.workers) if other.is_running()]
    limit = worker.node.lease_limit
    worker.expect("leases", len(together) <= limit, f"{together} run with a limit of {limit}")


def no_lease_leaked(story):
    """Every lease, lease file and ledger entry on this story's node is an open story's."""
    node = story.node
    owners = {worker.session for worker in node.workers}
    held = [lease["session"] for lease in node.orca_node("leases", "--json").json["leases"]]
    files = (node.project / ".git/orchestration/provider-leases").glob("*/*.json")
    ledgers = [pm.project / ".git/orchestration/remote-dispatches" for pm in story.world.pms]
    entries = [path for ledger in ledgers for path in ledger.glob(f"{node.name}/*.json")]
    for what, sessions in (
        ("leases", held),
        ("lease files", [path.stem.rpartition("-")[0] for path in files]),
        ("ledger entries", [path.stem for path in entries if str(path) not in story.world.damaged]),
    ):
        leaked = set(sessions) - owners
        story.expect("leases", not leaked, f"the {what} of {leaked} outlive their workers")


def work_is_safe(worker):
    """After a cleanup, the PM's refs or the kept directory hold all that the worker made."""
    pm, kept = worker.pm, worker.cleanup.get("kept_directory")
    reachable = pm.git(pm.project, "rev-list", "--objects", "--all")
    for sha in worker.told("commit"):
        worker.expect("work", sha in reachable, f"the commit {sha} is on no ref of the PM's")
    for name in worker.told("edit"):
        content = f"{name} {worker.token}\n"
        blob = pm.git(pm.project, "hash-object", "--stdin", input=content)
        is_safe = blob in reachable or (kept and _content(f"{kept}/{name}") == content.encode())
        worker.expect("work", is_safe, f"its edit of {name} is nowhere")


def tree_is_whole(patch):
    files = (path for path in patch.tree.rglob("*") if path.is_file())
    found = {str(path.relative_to(patch.tree)): path.read_text() for path in files}
    patch.expect("trees", found == patch.expected, f"the tree is {found}, not {patch.expected}")


def no_key_or_traceback_left(story, machine, since):
    """In any file written since then, or in the arguments of any process."""
    key = story.world.key
    for path in _files(machine.home, since):
        story.expect("keys", key.encode() not in _content(path), f"{path} holds the key")
    for process, _ in machine.processes():
        with suppress(psutil.Error):
            story.expect("keys", key not in " ".join(process.cmdline()), "`ps` shows the key")
    for report in (
        machine.directory / "tracebacks",
        machine.home / ".local/state/orca/last-fault.txt",
    ):
        story.expect("tracebacks", not report.exists(), f"{report}:\n{_content(report).decode()}")


def _supervisors(job):
    found = []
    for process, role in job.node.processes():
        with suppress(psutil.Error):
            if role == "supervisor" and f"/jobs/{job.session}-" in process.cmdline()[-1]:
                found.append(process)
    return found


def _comes_true(condition, seconds):
    with suppress(AssertionError):
        return wait_until(condition, timeout=seconds)
    return False


def _files(home, since):
    for directory, below, names in os.walk(home):
        below[:] = set(below) - _UNSEARCHED
        for path in (f"{directory}/{name}" for name in names):
            with suppress(FileNotFoundError):
                if os.lstat(path).st_mtime >= since:
                    yield path


def _content(path):
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
