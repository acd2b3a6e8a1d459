"""The entry point of every Slurm job that we submit. It runs on a compute node."""

import os
import sys
from contextlib import suppress

from node_agent.events import notifying, on_cluster, places, recording
from node_agent.jobs.registry import Job
from node_agent.queue import store
from node_agent.queue.slurm import advancing, endings, task, watchers
from node_agent.system import failures


def run(batch_id: str, name: str) -> None:
    try:
        exit_code = _run(batch_id, name)
    except Exception as error:
        # This goes to Slurm's output file, which `status` quotes for a job that did not start.
        with suppress(OSError):  # That file may be on the disk that is full.
            print(failures.explain(error).message, file=sys.stderr, flush=True)
        exit_code = 1
    os._exit(exit_code)


def _run(batch_id: str, name: str) -> int:
    if name.endswith(watchers.SUFFIX):
        exit_code = _watch(batch_id, name)
    else:
        exit_code = task.run(batch_id, name, _record)
    # Slurm kills whatever outlives us.
    notifying.finish(places.journal_for(store.directory_of(batch_id)))
    return exit_code


def _record(job: Job | None, batch_ids: list[str]) -> None:
    if job:
        recording.record_job(job, recording.PATIENT_SECONDS)
    on_cluster.record_batches(batch_ids)


def _watch(batch_id: str, name: str) -> int:
    from node_agent.events.comparing import Comparer

    watchers.ask_slurm_if_needed(batch_id, name, endings.pending_tasks)
    advancing.keep_up(is_in_job=True)
    if batch := store.read(batch_id):
        # Another job may have stored that end already, and would not have recorded it.
        Comparer(batch.settings, lambda: None).compare_everything()
    return 0
