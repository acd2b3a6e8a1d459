"""The record of each cleanup: its journal while it runs, and afterwards why and what it kept."""

import os
import time
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal

import msgspec

from node_agent.protocol.delivery import KEPT_DAYS, Cleanup
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import check_session
from node_agent.protocol.names import session_in
from node_agent.protocol.workers import ReportStatus
from node_agent.system.store import cluster, durable, locks
from node_agent.system.store.removing import OnSkip, remove_what_we_can
from node_agent.workers.repos.worktrees import Worktree


class StoredRef(msgspec.Struct):
    """A rescue ref, as `RescueRef` describes it."""

    ref: str
    sha: str | None
    holds: str


class StoredOutcome(msgspec.Struct, kw_only=True):
    """The stored form of the `Cleanup` reply, so that a change to the reply changes no file."""

    node: str
    session: str
    # Release 0.1 refuses any other word here.
    state: Literal["planned", "rescued", "cleaned", "already_cleaned", "dropped"]
    because: str
    forced_reason: str | None = None
    was_running: bool = False
    worktree: str | None = None
    remote_branch: str | None = None
    rescue_refs: list[StoredRef] = []
    kept_directory: str | None = None
    kept_count: int = 0
    kept: list[str] = []
    kept_whole: bool = False
    merged_into: str | None = None
    discarded_ignored: bool = False
    warnings: list[str] = []

    def as_reply(self) -> Cleanup:
        return msgspec.convert(msgspec.to_builtins(self), Cleanup)


class CleanupRecord(durable.Record, kw_only=True):
    if_damaged = "Delete the file and repeat the command. The cleanup then starts afresh."

    outcome: StoredOutcome
    # The worker's last STATUS.json.
    report: dict[str, Any] | None = None
    reported: ReportStatus | None = None
    # Every commit that the last rescue looked at, whether or not it needed a ref.
    seen: list[str] = []
    # The files that it captured, and when. Only these are ever deleted.
    tree: str | None = None
    captured_at: float = 0
    # The paths that git ignored then, which `--discard-ignored` may delete, now or later.
    ignored: list[str] = []
    finished_at: float | None = None


def read(worktree: Worktree) -> CleanupRecord | None:
    return durable.read_record(_path(worktree), CleanupRecord)


def write(worktree: Worktree, record: CleanupRecord) -> None:
    durable.write_json(_path(worktree), record)


def is_done(worktree: Worktree) -> bool:
    with suppress(OrcaError):
        return (record := read(worktree)) is not None and record.finished_at is not None
    return False


def last_tip(worktree: Worktree) -> str | None:
    """Return where a cleaned-up worker's branch was, which the rescue looked at first."""
    record = read(worktree)
    return record.seen[0] if record and record.seen else None


def locked(session: str) -> AbstractContextManager[None]:
    check_session(session, new=False)
    return locks.locked(_lock_path(session), 600)


def is_under_way(session: str) -> bool:
    return locks.is_locked(_lock_path(session))


def _lock_path(session: str) -> str:
    return f"{cluster.shared_dir()}/cleanup-locks/{session_in(session)}"


def verify_lock(session: str) -> str:
    """Return the lock that is held while verify commands run, during which nothing is removed."""
    return f"{cluster.shared_dir()}/verify-locks/{session}"


def kept_directory(worktree: Worktree) -> str:
    """Return where kept files go: beside the worktree, so that one rename moves them."""
    parent, name = os.path.split(worktree.path)
    return f"{parent}/rescued/{name}"


def expired_directories(days: float = KEPT_DAYS) -> list[str]:
    """Return the directories that finished cleanups have kept for long enough."""
    oldest = time.time() - days * 86400
    found = []
    places = (f"{state_dir}/cleanups" for state_dir in cluster.state_dirs())
    for path in sorted(f"{at}/{name}" for at in places for name in durable.list_directory(at)):
        with suppress(OrcaError):  # What cannot be judged stays.
            record = durable.read_record(path, CleanupRecord)
            if record is None or record.outcome.kept_whole:
                continue
            if record.finished_at and record.finished_at < oldest:
                found.append(record.outcome.kept_directory)
    return [path for path in found if path and os.path.isdir(path) and not os.path.islink(path)]


def remove_expired(
    execute: bool, on_skip: OnSkip = lambda _path, _reason: None, days: float = KEPT_DAYS
) -> list[str]:
    """Return the expired directories for `gc`, and remove them if `execute`."""
    expired = expired_directories(days)
    return [path for path in expired if not execute or remove_what_we_can(path, on_skip)]


def _path(worktree: Worktree) -> str:
    return cluster.stored_path(f"cleanups/{worktree.job_id}.json")
