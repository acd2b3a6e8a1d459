"""What `status` says of entries that have no job, and of sweeps."""

import time
from contextlib import suppress
from functools import cached_property

from node_agent.jobs import registry
from node_agent.jobs.compat import exports
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import JobStatus, State
from node_agent.protocol.queue import QueueInfo
from node_agent.queue import batches, dependencies, entries, launches, positions, store
from node_agent.queue.batches import Batch, Template
from node_agent.queue.dependencies import UnmetDependency
from node_agent.queue.entries import Entry

_STATES: dict[str, State] = {
    batches.QUEUED: "queued",
    # Without a job, it has not started yet.
    batches.RUNNING: "queued",
    batches.SUCCEEDED: "succeeded",
    batches.FAILED: "failed",
    batches.STOPPED: "stopped",
}


class Describer:
    """Describes any number of entries, and reads what they share only once."""

    def __init__(self, node: str, *, with_positions: bool = True) -> None:
        self._node = node
        # Counting the entries ahead looks at every open batch.
        self._with_positions = with_positions
        self._waits: dict[str, UnmetDependency] = {}
        self._templates: dict[str, Template] = {}

    def row(self, found: Entry | Batch) -> JobStatus:
        status = self._entry(found) if isinstance(found, Entry) else self._sweep(found)
        if (batch := entries.batch_of(found)).is_on_cluster:
            from node_agent.queue.slurm import pending

            pending.describe(status, batch, found.point if isinstance(found, Entry) else None)
        return status

    def is_in_doubt(self, batch: Batch) -> bool:
        """Return whether the batch's rows are `unknown`, because Slurm does not answer."""
        if not batch.is_on_cluster:
            return False
        from node_agent.queue.slurm import pending

        return pending.doubt(batch) is not None

    def info(self, entry: Entry) -> QueueInfo:
        batch, point = entry.batch, entry.point
        info = QueueInfo(
            priority=batch.priority,
            attempt=batch.attempt_number(point),
            retries_left=batch.retries_left(point),
        )
        if batch.is_sweep:
            info.sweep = batch.session
            with suppress(OrcaError):
                entry.template = self._templates[batch.id] = (
                    self._templates.get(batch.id) or entry.template
                )
                info.values = entry.values
        if entry.state == batches.QUEUED:
            info.position = self._position(batch, point)
            info.reason, info.is_held = self.wait_of(batch)
        return info

    def unreadable(self, batch_id: str, error: OrcaError) -> JobStatus:
        return JobStatus(
            node=self._node,
            session=registry.session_of(batch_id),
            job_id=batch_id,
            state="unknown",
            note=f"{error.message}. {error.hint}",
        )

    def _entry(self, entry: Entry) -> JobStatus:
        status = self._common(entry.batch, entry.session, entry.id, _STATES[entry.state])
        status.queue = self.info(entry)
        status.note = entry.batch.errors.get(entry.point)
        if entry.state == batches.RUNNING:
            status.queue.reason = "starting"
        elif entry.state == batches.STOPPED:
            status.note = status.note or "it was taken out of the queue"
        return status

    def _sweep(self, batch: Batch) -> JobStatus:
        counts = batch.counts()
        state: State = "running" if counts.running else "queued"
        if not batch.is_open:
            state = "failed" if counts.failed else "stopped" if counts.stopped else "succeeded"
        status = self._common(batch, batch.session, batch.id, state)
        status.sweep, status.queue = counts, QueueInfo(priority=batch.priority)
        status.note = next(iter(batch.errors.values()), None)
        with suppress(OrcaError):
            status.workdir = launches.results_directory(batch, store.read_template(batch.id))
        if batch.started_at:
            status.started_at = exports.iso(batch.started_at)
            until = time.time() if batch.is_open else batch.finished_at or batch.started_at
            status.elapsed_seconds = max(round(until - batch.started_at), 0)
        if counts.queued:
            status.queue.position = self._position(batch, 0)
            status.queue.reason, status.queue.is_held = self.wait_of(batch)
        return status

    def _common(self, batch: Batch, session: str, job_id: str, state: State) -> JobStatus:
        has_ended = state not in ("queued", "running")
        return JobStatus(
            node=self._node,
            session=session,
            job_id=job_id,
            state=state,
            command=batch.title,
            finished_at=exports.iso(batch.finished_at or batch.submitted_at) if has_ended else None,
        )

    def wait_of(self, batch: Batch) -> UnmetDependency:
        if batch.id not in self._waits:
            turn = self._turn_of(batch)
            self._waits[batch.id] = _pause_of(batch) or dependencies.drop_met(batch) or turn
        return self._waits[batch.id]

    def _turn_of(self, batch: Batch) -> UnmetDependency:
        if batch.is_on_cluster:
            from node_agent.queue.slurm import pending

            return pending.wait_of(batch)
        return UnmetDependency(self._reasons.get(batch.id, "waiting for its turn"))

    def _position(self, batch: Batch, point: int) -> int:
        ahead = self._entries_ahead.get(batch.id, 0) if self._with_positions else 0
        return ahead + batch.states.count(batches.QUEUED, 0, point) + 1

    @cached_property
    def _entries_ahead(self) -> dict[str, int]:
        return positions.entries_ahead()

    @cached_property
    def _reasons(self) -> dict[str, str]:
        return store.read_reasons()


def _pause_of(batch: Batch) -> UnmetDependency | None:
    if not batch.is_paused:
        return None
    return UnmetDependency(
        f"paused, since its first {batches.POINTS_THAT_PAUSE} points failed at once: see"
        f" `orca-ctl logs {batch.name_of(0)}`, then `orca-ctl retry {batch.session}` to run it"
        f" unchanged, or `orca-ctl stop {batch.session}` and submit a corrected one",
        is_held=True,
    )
