"""Following an entry or a sweep from the queue through all its attempts, as `wait` does."""

import time

from node_agent.handlers import listing
from node_agent.handlers.status import job_status
from node_agent.jobs import registry, state
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.names import is_job_id
from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.status import Status
from node_agent.queue import batches, entries, process, progress, store
from node_agent.queue.batches import Batch
from node_agent.queue.describing import Describer
from node_agent.queue.entries import Entry
from node_agent.system.context import Context

_LAST_LINES = 10
_REVIVE_SECONDS = 2


def find(name: str, seen_id: str | None) -> Entry | Batch | None:
    """Return what a wait for `name` follows in the queue. `seen_id` is what it last heard of."""
    found = entries.find(seen_id or name)
    if not (seen_id or is_job_id(name)):
        progress.require_known(name, found)
    if found is None and seen_id and not is_job_id(name):
        # If that attempt's launch was undone, its job has gone, and the entry starts again.
        jobs = registry.named(seen_id)
        return entries.of_job(jobs[0]) if jobs else entries.find(name)
    return found


def status_of(found: Entry | Batch, context: Context) -> JobStatus:
    return Look(context).status(found)


class Look:
    """One look at the queue, in which each batch is read only once."""

    _revived_at = 0.0

    def __init__(self, context: Context) -> None:
        self._context = context
        self._describer = Describer(context.settings.name)
        self._batches: dict[str, Batch] = {}

    def revive(self) -> None:
        """Restart the queue's process if it has died, since a waiting PM makes no new contact."""
        if time.monotonic() - Look._revived_at > _REVIVE_SECONDS:
            Look._revived_at = time.monotonic()
            process.revive()

    def current(self, found: Entry | Batch) -> Entry | Batch:
        earlier = entries.batch_of(found)
        if earlier.id not in self._batches:
            self._batches[earlier.id] = progress.catch_up(store.read(earlier.id) or earlier)
        batch = self._batches[earlier.id]
        return Entry(batch, found.point) if isinstance(found, Entry) else batch

    def mark(self, found: Entry | Batch) -> str:
        """Return a text that changes whenever the queue's part in the outcome does."""
        batch = entries.batch_of(found)
        is_held = batches.QUEUED in batch.states and self._describer.wait_of(batch).is_held
        is_in_doubt = self._describer.is_in_doubt(batch)
        if isinstance(found, Entry):
            return f"{found.state} {batch.attempt_number(found.point)} {is_held} {is_in_doubt}"
        return f"{batch.counts()} {is_held} {is_in_doubt}"

    def status(self, found: Entry | Batch) -> JobStatus:
        """Describe an entry by its job if it has one, and otherwise by the queue's own row."""
        found = self.current(found)
        job = found.job() if isinstance(found, Entry) else None
        if job and not state.judge(job).abandoned:
            status = job_status(job, Status(log_tail_lines=_LAST_LINES), self._context)
            if found.is_open and (status.state != "running" or outcome_of(status)):
                # It has ended since the batch was read, and a failure may be retried.
                del self._batches[entries.batch_of(found).id]
                found = self.current(found)
            if isinstance(found, Entry) and (latest := found.job()) and latest.id == job.id:
                status.queue = self._describer.info(found)
                return status
        status = self._describer.row(found)
        listing.assess(status)
        return status
