"""A user's command as an entry of the queue."""

import time
from typing import TYPE_CHECKING

from node_agent.jobs import records, state
from node_agent.jobs.registry import Job
from node_agent.protocol.slurm import MAY_BE_REQUEUED
from node_agent.queue.batches import Ending
from node_agent.queue.entries import Entry
from node_agent.queue.kinds.base import Kind, UndoSteps

if TYPE_CHECKING:
    from node_agent.queue.room import Room


class JobKind(Kind):
    def obstacle(self, entry: Entry, room: "Room") -> str | None:
        return room.lack_of_gpus(entry.batch) if entry.batch.gpus else room.lack_of_slot()

    def start(self, entry: Entry, undo_steps: UndoSteps) -> Job:
        from node_agent.jobs import commands
        from node_agent.queue import launches
        from node_agent.system.context import Context, NoPeer

        context = Context(entry.batch.settings, NoPeer())
        return commands.start(launches.of_entry(entry), context, undo_steps)[0]

    def ending(self, job: Job) -> Ending | None:
        verdict = state.judge(job)
        if verdict.is_live:
            return None
        detail = job.try_read(records.DETAIL, records.DetailRecord)
        has_hidden_failure = detail is not None and detail.hides_failure()
        ending = ending_of(verdict.state, has_hidden_failure, verdict.finished_at)
        ending.may_be_requeued = detail is not None and detail.ended_by in MAY_BE_REQUEUED
        return ending


def ending_of(job_state: str, has_hidden_failure: bool, finished_at: float | None) -> Ending:
    """Judge a job's end. A failed stage of a pipeline is a failure, and so is the time limit."""
    finished_at = finished_at or time.time()
    if job_state == "succeeded" and not has_hidden_failure:
        return Ending("succeeded", finished_at)
    if job_state == "stopped" and not has_hidden_failure:
        return Ending("stopped", finished_at)
    return Ending("failed", finished_at)
