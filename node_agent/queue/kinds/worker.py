"""A worker as an entry of the queue. It has ended once it is done and checked, or has failed."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from node_agent.jobs import state
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.workers import WorkerStatus
from node_agent.queue import store
from node_agent.queue.batches import Batch, Ending
from node_agent.queue.entries import Entry
from node_agent.queue.kinds.base import Kind, UndoSteps
from node_agent.workers import record, status
from node_agent.workers.results import checks, verifications

if TYPE_CHECKING:
    from node_agent.queue.room import Room


class WorkerKind(Kind):
    # Each worker has its own questions and commits, which one row could not show.
    is_summarised = False
    # An agent that is done stays at its prompt.
    ends_silently = True

    def obstacle(self, entry: Entry, room: "Room") -> str | None:
        from node_agent.protocol.errors import BAD_CONFIG, Exit
        from node_agent.protocol.quota import QUOTA_CODES
        from node_agent.queue import spawn_starts

        room.needs_polling = True
        # One at a time, so that they take the leases in the queue's order.
        if name := _being_admitted():
            return f"waiting for {name} to start"
        try:
            spawn_starts.require_room(entry)
        except OrcaError as error:
            is_full = error.exit_code in (Exit.FULL, Exit.PM_FULL)
            if is_full or any(code.matches(error) for code in (BAD_CONFIG, *QUOTA_CODES)):
                return error.message
        except OSError:
            pass  # Waiting would not help, and the start records why it fails.
        return None

    def start(self, entry: Entry, undo_steps: UndoSteps) -> Job:
        from node_agent.queue import spawn_starts

        return spawn_starts.start(entry)

    def ending(self, job: Job) -> Ending | None:
        verdict = state.judge(job)
        if verdict.starting or verdict.abandoned:
            return None
        worker = status.of(job)
        status.keep_checking(job, worker)
        outcome, at = outcome_of(worker), verdict.finished_at or time.time()
        if outcome == "done":
            passed = _passed_its_check(job, worker)
            return Ending("succeeded" if passed else "stopped" if passed is None else "failed", at)
        if outcome == "stopped" and not worker.time_limit_reached:
            return Ending("stopped", at)
        # One that is blocked or asking goes on when it is answered.
        is_waiting = outcome in ("blocked", "idle", "needs_input") and verdict.is_live
        return None if outcome is None or is_waiting else Ending("failed", at)

    def release(self, batch: Batch) -> None:
        from node_agent.queue import spawns
        from node_agent.system.tools.git import NO_HOOKS, Git

        with suppress(OrcaError):  # The clone may have gone.
            stored = spawns.read(batch.id)
            Git(stored.root)(*NO_HOOKS, "update-ref", "-d", stored.base_ref)


def _passed_its_check(job: Job, worker: WorkerStatus) -> bool | None:
    """Judge a worker that is done. Return None if it was stopped before it could be checked."""
    tip = worker.tip_sha
    if worker.cleaned_up and not worker.merged_into:
        from node_agent.workers.repos import cleanups

        tip = cleanups.last_tip(record.require(job).worktree)
    if result := verifications.read(job, tip) if tip else None:
        return result.passed
    has_commits = tip not in (None, worker.base_sha) and worker.commits_ahead != 0
    return None if has_commits and job.has(checks.FILE) else True


def _being_admitted() -> str | None:
    """Return the name of a worker whose start has begun, but which does not hold its lease yet."""
    for batch in store.open_batches():
        for point, attempt in batch.running.items() if batch.kind == "worker" else ():
            if attempt.job_id is None and Entry(batch, point).job() is None:
                return batch.name_of(point)
    return None
