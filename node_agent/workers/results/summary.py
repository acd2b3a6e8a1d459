"""What `status` shows of a worker's git state.

A listing of many workers must not start git for each, so it reads two refs from their files and
remembers how many commits a tip is ahead. Dirty files and the pull request are for a full look.
"""

import os
from contextlib import suppress

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.store import durable
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import importing, refs
from node_agent.workers.repos.worktrees import Worktree


class _Counted(durable.Record):
    is_cache = True

    tip: str
    commits_ahead: int


def add_git_state(status: WorkerStatus, record: WorkerRecord, *, full: bool) -> None:
    """Fill in the git fields. One that cannot be read stays None, and `git_problem` says why."""
    worktree = record.worktree
    if not os.path.isdir(worktree.path):
        from node_agent.workers.repos import cleanups

        status.cleaned_up = cleanups.is_done(worktree)
        if status.cleaned_up:
            return
    try:
        _add_branch(status, worktree)
        if full:
            _add_the_rest(status, record)
    except OrcaError as error:
        status.git_problem = error.message
    except OSError as error:
        status.git_problem = str(error)


def _add_branch(status: WorkerStatus, worktree: Worktree) -> None:
    importing.update_branch(worktree)
    tip = refs.read(worktree.clone, worktree.ref)
    if tip is None:
        status.git_problem = f"there is no branch {worktree.branch}"
        return
    status.tip_sha = tip
    status.commits_ahead = 0 if tip == worktree.base_sha else _commits_ahead(worktree, tip)
    status.pushed = refs.read(worktree.repository, f"refs/remotes/origin/{worktree.branch}") == tip


def _add_the_rest(status: WorkerStatus, record: WorkerRecord) -> None:
    from node_agent.workers.results import work

    found = work.pull_request(record)
    status.pr_state, status.pr_problem = found.state, found.problem
    status.pr_number, status.pr_url = found.number, found.url
    status.dirty_files = len(work.uncommitted(record.worktree))
    status.git_problem = status.git_problem or work.stray_head(record.worktree)


def _commits_ahead(worktree: Worktree, tip: str) -> int:
    path = f"{worktree.records_dir}/orca-commits-ahead.json"
    with suppress(OrcaError):
        if (counted := durable.read_record(path, _Counted)) and counted.tip == tip:
            return counted.commits_ahead
    from node_agent.workers.results import work

    count = work.count_commits(worktree, work.fork_point(worktree, tip), tip)
    if os.path.isdir(worktree.records_dir):
        with suppress(OSError):
            durable.write_json(path, _Counted(tip, count), sync=False)
    return count
