"""An entry is one point of a batch. This module finds entries by name, and their jobs."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from node_agent.jobs import records, registry
from node_agent.jobs.registry import Job
from node_agent.protocol import names
from node_agent.protocol.errors import OrcaError
from node_agent.queue import batches, store
from node_agent.queue.batches import Batch, Template
from node_agent.system.store import cluster


class Entry:
    def __init__(self, batch: Batch, point: int) -> None:
        self.batch = batch
        self.point = point
        self.session = batch.name_of(point)
        # It has the form of a job id, and stands for one while the entry has no job.
        self.id = f"{self.session}-{registry.stamp_of(batch.id)}"

    @property
    def state(self) -> str:
        return self.batch.states[self.point]

    @property
    def is_open(self) -> bool:
        return self.state in (batches.QUEUED, batches.RUNNING)

    @property
    def operation_id(self) -> str:
        return self.batch.operation_id(self.point)

    @cached_property
    def template(self) -> Template:
        return store.read_template(self.batch.id)

    @property
    def values(self) -> dict[str, str]:
        """The entry's value for each key of `--each`. The last key changes fastest."""
        chosen, rest = {}, self.point
        for key, values in reversed(self.template.each.items()):
            rest, index = divmod(rest, len(values))
            chosen[key] = values[index]
        return dict(reversed(chosen.items()))

    def job(self) -> Job | None:
        """Return the job of the current attempt, if its launch has got as far as making one."""
        if self.state == batches.QUEUED:
            return None
        attempt = self.batch.running.get(self.point)
        if attempt and attempt.job_id:
            state_dir = cluster.state_dir() if self.batch.is_on_cluster else None
            job = Job(f"{registry.jobs_dir(state_dir)}/{attempt.job_id}")
            if job.has(records.JOB):
                return job
        for job in registry.named(self.session):
            if _operation_id_of(job) == self.operation_id or (attempt and attempt.job_id == job.id):
                return job
        return None


def find(name: str) -> Entry | Batch | None:
    """Return the entry, or the whole sweep, that a name or an entry's id means.

    Return None if there is none, or if it has ended and a job has taken the name since.
    """
    session = names.session_in(name)
    found = [one for one in named(session) if name in (session, one.id)]
    if not found:
        return None
    latest = max(found, key=lambda one: (one.is_open, registry.stamp_of(one.id)))
    if name == session and not latest.is_open and _is_superseded(latest):
        return None
    return latest


def named(session: str) -> Iterator[Entry | Batch]:
    """Yield every entry and sweep of this name."""
    for batch in store.readable(possible_batch_ids(session)):
        if batch.is_sweep and batch.session == session:
            yield batch
        elif (point := batch.point_named(session)) is not None:
            yield Entry(batch, point)


def possible_batch_ids(session: str) -> list[str]:
    """List the batches that may have this name. `a-b-1` may be a point of `a-b`, or of `a`."""
    found, prefix = [], session
    while prefix:
        found += store.ids_named(prefix)
        prefix = prefix.rpartition("-")[0]
    return found


def all_names() -> list[str]:
    """List the names of all entries, waiting or ended, for a glob to be matched against."""
    newest = [ids[0] for ids in map(store.ids_named, sorted(store.sessions())) if ids]
    return [name for batch in store.readable(newest) for name in batch.names()]


def origin_of(job: Job) -> tuple[str, int] | None:
    """Return the batch id and the point that the queue started this job for, if it did."""
    return batches.parse_operation_id(_operation_id_of(job))


def attempts_of(entry: Entry) -> Iterator[Job]:
    """Yield the jobs of all the entry's attempts, latest first."""
    origin = entry.batch.id, entry.point
    return (job for job in registry.named(entry.session) if origin_of(job) == origin)


def of_job(job: Job) -> Entry | None:
    """Return the entry that this job is an attempt of."""
    with suppress(OrcaError):
        if (origin := origin_of(job)) and (batch := store.read(origin[0])):
            return Entry(batch, origin[1])
    return None


def batch_of(found: Entry | Batch) -> Batch:
    return found.batch if isinstance(found, Entry) else found


def points_of(found: Entry | Batch) -> list[int]:
    return [found.point] if isinstance(found, Entry) else list(range(len(found.states)))


def _is_superseded(found: Entry | Batch) -> bool:
    for job in registry.named(found.session)[:1]:
        origin = origin_of(job)
        is_own = origin is not None and origin[0] == batch_of(found).id
        return not is_own and registry.stamp_of(job.id) > registry.stamp_of(found.id)
    return False


def _operation_id_of(job: Job) -> str:
    try:
        return job.record.operation_id
    except OrcaError:
        return ""
