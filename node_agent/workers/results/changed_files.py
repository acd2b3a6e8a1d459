"""The files that a worker has changed, kept in a cache so that `status` need not run git.

While the worker lives, its supervisor refreshes the cache. `status` does so only after a new
commit, and once after the worker has ended.
"""

import os
import time
from contextlib import suppress

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.workers import MAX_CHANGED_FILES
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text
from node_agent.workers import record
from node_agent.workers.repos import importing
from node_agent.workers.repos.worktrees import Worktree

# The supervisor looks this often while the worker writes output, and this often while it does not.
_BUSY_SECONDS = 5
_QUIET_SECONDS = 60
# In a large repository it looks less often, so that looking takes at most this share of the time.
_SHARE_OF_TIME = 0.01


class _Changed(durable.Record):
    is_cache = True

    tip: str
    files: list[str]
    # The job had ended, so only a new commit can change the list.
    is_final: bool = False


def read(worktree: Worktree, tip: str, *, has_ended: bool, afresh: bool) -> list[str]:
    """Return the paths that differ from the base, committed or not. A failure gives none."""
    cached = None
    with suppress(OrcaError):
        cached = durable.read_record(_path(worktree), _Changed)
    known = cached or _Changed(worktree.base_sha, [])
    if afresh or known.tip != tip or (has_ended and not known.is_final):
        with suppress(OrcaError, OSError):  # `git_problem` reports a damaged repository.
            return _refresh(worktree, is_final=has_ended)
    return known.files


class Refresher:
    """Keeps a live worker's cache up to date. The supervisor calls `tick` every second."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._log_size = -1
        self._looked_at = time.monotonic()
        self._pause: float = _BUSY_SECONDS

    def tick(self) -> None:
        waited = time.monotonic() - self._looked_at
        if waited < self._pause:
            return
        with suppress(OrcaError, OSError):
            log_size = os.stat(self._job.record.log_path).st_size
            if log_size != self._log_size or waited >= _QUIET_SECONDS:
                self._log_size, started = log_size, time.monotonic()
                try:
                    _refresh(record.require(self._job).worktree, is_final=False)
                finally:
                    self._looked_at = time.monotonic()
                    took = self._looked_at - started
                    self._pause = max(_BUSY_SECONDS, took / _SHARE_OF_TIME)


def _refresh(worktree: Worktree, *, is_final: bool) -> list[str]:
    from node_agent.workers.results import work

    git = worktree.clone.git
    importing.update_branch(worktree)
    tip = git("rev-parse", "--verify", worktree.ref)
    paths = {line[3:] for line in work.uncommitted(worktree)}
    if tip != worktree.base_sha:
        names = ("--name-only", "-z", "--no-renames")
        committed = git("diff", *names, work.fork_point(worktree, tip), tip, "--")
        paths.update(map(path_as_text, filter(None, committed.split("\0"))))
    files = sorted(paths)[:MAX_CHANGED_FILES]
    if os.path.isdir(worktree.records_dir):
        with suppress(OSError):
            durable.write_json(_path(worktree), _Changed(tip, files, is_final), sync=False)
    return files


def _path(worktree: Worktree) -> str:
    return f"{worktree.records_dir}/orca-changed-files.json"
