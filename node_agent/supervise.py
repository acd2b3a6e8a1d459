"""The supervisor's entry point. It supplies the watcher that a worker needs and a job does not."""

import os
from functools import cache
from typing import TYPE_CHECKING

from node_agent.jobs import queue_link, records
from node_agent.jobs.registry import Job
from node_agent.jobs.supervisor import supervising
from node_agent.jobs.supervisor.watcher import Watcher

if TYPE_CHECKING:
    from node_agent.events.watching import JobWatch
    from node_agent.workers.results.changed_files import Refresher

# As in `workers/results/checks.py`, which a plain job's supervisor must not have to import.
_CHECKS_FILE = "checks.json"


def supervise(spec_path: str) -> None:
    supervising.supervise(spec_path, _watcher_for)
    if (job := Job(os.path.dirname(spec_path))).has(_CHECKS_FILE):
        from node_agent.workers import status

        status.start_due_check(job)
    if not _is_recorded_by_the_queue(job):
        # Imported only now, so that a long job's supervisor stays small.
        from node_agent.events import recording

        recording.record_job(job, recording.PATIENT_SECONDS)
    # A stop waits for our exit, and there is nothing left to flush.
    os._exit(0)


def _is_recorded_by_the_queue(job: Job) -> bool:
    """The queue's process has the code loaded, which would add a tenth to a short job's cost."""
    record = job.try_read(records.JOB, records.JobRecord)
    if record is None or record.kind == "worker" or job.is_on_cluster:
        return False
    return bool(queue_link.batch_id_in(record.operation_id)) and queue_link.has_process()


def _watcher_for(job: Job) -> Watcher:
    from node_agent.workers.agents import watchers

    def tick() -> None:
        from node_agent.workers import status

        _refresher_of(job).tick()
        status.start_due_check(job)
        record_changes()

    def record_changes() -> None:
        _watch_of(job).tick()

    def record_question() -> None:
        from node_agent.events import recording

        recording.record_job(job, recording.PATIENT_SECONDS)

    return watchers.for_worker(job, watchers.Callbacks(tick, record_changes, record_question))


# These are made at the first tick, so that their imports do not delay the agent's start.
@cache
def _refresher_of(job: Job) -> "Refresher":
    from node_agent.workers.results.changed_files import Refresher

    return Refresher(job)


@cache
def _watch_of(job: Job) -> "JobWatch":
    from node_agent.events.watching import JobWatch

    return JobWatch(job)
