"""Finding who else uses a worktree, so that a cleanup does not remove it from under them."""

import os
import time
from contextlib import suppress

import psutil

from node_agent.jobs import job_processes, registry, state
from node_agent.jobs.registry import Job
from node_agent.protocol.delivery import WORKTREE_IN_USE
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import ownership, processes
from node_agent.system.process.processes import Process
from node_agent.workers.repos.worktrees import Worktree
from node_agent.workers.results import check_process

_NAMED_PROCESSES = 5
_SECOND_LOOK_SECONDS = 0.3
_DAEMONS = ("screen", "SCREEN", "ssh", "gpg-agent")


def refuse_if_in_use(worktree: Worktree, but: Job | None = None) -> None:
    """Raise, even when forced, if another job runs in the worktree or it was locked or moved."""
    for other in registry.unfinished():
        if not (but and other.id == but.id) and _runs_in(other, worktree):
            raise WORKTREE_IN_USE(
                f"{other.session} is running in {worktree.path}",
                f"Wait for it, or end it with: orca-ctl stop {other.session}",
            )
    if os.path.exists(f"{worktree.git_dir}/locked"):
        raise WORKTREE_IN_USE(f"{worktree.path} is locked", "Run `git worktree unlock` on it.")
    with suppress(FileNotFoundError), open(f"{worktree.git_dir}/gitdir", "rb") as file:
        link = os.path.join(worktree.git_dir, os.fsdecode(file.read().rstrip(b"\n")))
        place = os.path.realpath(os.path.dirname(link))
        if place != worktree.path and os.path.isfile(f"{place}/.git"):
            raise WORKTREE_IN_USE(
                f"{worktree.path} is now at {place}", "Put it back with `git worktree move`."
            )


def check_bystanders(worktree: Worktree, session: str, *, forced: bool) -> list[str]:
    """Raise if a process that is not the worker's has its working directory in the worktree.

    When forced, return a warning instead. Such a process is never signalled.
    """
    found = _bystanders(worktree, session)
    if not found:
        return []
    named = ", ".join(f"{process.name} (pid {process.pid})" for process in found[:_NAMED_PROCESSES])
    if forced:
        return [f"still running in {worktree.path}: {named}"]
    raise WORKTREE_IN_USE(
        f"{worktree.path} is the working directory of {named}",
        f"Leave that directory, or: orca-ctl cleanup {session} --force-with-reason 'WHY'",
    )


def _runs_in(job: Job, worktree: Worktree) -> bool:
    try:
        workdir = job.record.workdir
    except OrcaError as error:
        # Where it runs is unknown, which matters only while something of it is left.
        if not job_processes.of(job).look().owned:
            return False
        error.hint = (
            f"{job.session} may be using {worktree.path}. "
            f"Repair the file, wait for that job, or end it with: orca-ctl stop {job.session}"
        )
        raise
    return _is_inside(workdir, worktree) and state.judge(job).is_live


def _bystanders(worktree: Worktree, session: str) -> list[Process]:
    snapshot = ownership.Snapshot()
    inside = [process for process in snapshot.table.values() if _works_in(process, worktree)]
    if not inside:
        return []
    ours = {os.getpid()}
    for job in registry.named(session):
        # A compute node's pids mean nothing here. If we see its processes at all, the tag tells.
        known = ownership.Ownership(job.id) if job.is_on_cluster else job_processes.of(job)
        members = known.look(snapshot)
        ours |= {process.pid for process in members.owned}
        # Only a dry run still finds the node's own check, which a cleanup ends first.
        checker = ownership.Ownership(check_process.tag_of(job))
        ours |= {process.pid for process in checker.look(snapshot).owned}
        # An ssh master or key agent that the worker started stays, but does no work there.
        ours |= {process.pid for process in members.spared if process.name.startswith(_DAEMONS)}
    # A tmux client, as in the terminal that we open in the ORCA app, only shows the worker.
    others = [p for p in inside if p.pid not in ours and not p.name.startswith("tmux")]
    if others:
        # Look twice, so that the git of a concurrent `status` is not taken for a person.
        time.sleep(_SECOND_LOOK_SECONDS)
    return [process for process in others if processes.is_alive(process.pin)]


def _works_in(process: Process, worktree: Worktree) -> bool:
    with suppress(psutil.Error, OSError, SystemError):
        directory = psutil.Process(process.pid).cwd()
        return bool(directory) and _is_inside(directory, worktree)
    return False


def _is_inside(directory: str, worktree: Worktree) -> bool:
    return f"{os.path.realpath(directory)}/".startswith(f"{worktree.path}/")
