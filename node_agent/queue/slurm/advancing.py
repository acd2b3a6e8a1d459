"""Doing what is due for a cluster's batches. Any process may, and twice is harmless."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from node_agent.jobs import records, registry
from node_agent.jobs.runners.slurm import listing, site
from node_agent.protocol.errors import TOOL_FAILED, TOOL_MISSING, OrcaError
from node_agent.protocol.jobs import LAUNCH_UNCERTAIN
from node_agent.protocol.slurm import SLURM_REFUSED, SLURM_UNREACHABLE
from node_agent.queue import store
from node_agent.queue.batches import Batch
from node_agent.queue.entries import Entry
from node_agent.queue.slurm import endings, gates, handing_over, pending

# In this order for all batches: a gate names the jobs just submitted, and must be shut before the
# job that it waits for is cancelled.
_STEPS: list[tuple[Callable[[Batch], bool], Callable[[Batch], None]]] = [
    (handing_over.is_due, handing_over.hand_over),
    (gates.is_due, gates.adjust),
    (handing_over.needs_withdrawing, handing_over.withdraw),
]
_SOONEST_LOOK_SECONDS = 1


def keep_up(*, wants_reasons: bool = False, is_in_job: bool = False) -> None:
    """Learn from Slurm's listing what files cannot tell, and do what follows from it.

    With `wants_reasons`, a new submission is worth one early look, to say why it is pending.
    """
    batch_ids = store.open_ids_of_cluster()
    if not (batch_ids or any(job.has(records.ALLOCATION) for job in registry.unfinished())):
        return
    if not is_in_job:
        _find_slurm_again_if_lost(batch_ids)
    is_early = wants_reasons and any(map(pending.awaits_first_look, store.readable(batch_ids)))
    max_age = _SOONEST_LOOK_SECONDS if is_early else listing.SECONDS_BETWEEN_LOOKS
    with suppress(OrcaError, OSError):  # On a full disk, the jobs' own records still tell much.
        listing.refresh(endings.pending_tasks, max_age)
    record_endings(batch_ids)
    tell_slurm(batch_ids, is_patient=True, is_in_job=is_in_job)


def _find_slurm_again_if_lost(batch_ids: list[str]) -> None:
    """Log in afresh if the last look failed, since an upgrade may have moved Slurm's programs."""
    known, batch = listing.read(), next(store.readable(batch_ids), None)
    is_due = known.error and not known.is_within(listing.SECONDS_BETWEEN_LOOKS)
    if batch and (is_due or not site.is_on_record()):
        with suppress(OrcaError, OSError):
            site.join(batch.settings)


def record_endings(batch_ids: list[str]) -> None:
    for batch in store.readable(batch_ids):
        with suppress(OrcaError, OSError):  # Readers work the same out in memory.
            endings.record_ended_jobs(batch, batch.running)
            endings.record_dropped_tasks(store.require(batch.id))


def tell_slurm(batch_ids: list[str], *, is_patient: bool = False, is_in_job: bool = False) -> None:
    """Submit, hold, release and cancel as the batches require. What fails is left for later.

    With `is_patient`, nothing is tried that has failed lately.
    """
    with suppress(_NoAnswerError):
        if is_patient and listing.read().error:
            raise _NoAnswerError
        for is_due, step in _STEPS:
            for batch in store.readable(batch_ids):
                since_failure = time.time() - batch.slurm_failed_at
                if not is_patient or since_failure >= listing.SECONDS_BETWEEN_LOOKS:
                    with _noting_failure(batch.id, is_in_job):
                        _take_step(batch, is_due, step)
    for batch_id in batch_ids:
        with suppress(OrcaError, OSError):
            _close_if_ended(batch_id)


def _take_step(
    batch: Batch, is_due: Callable[[Batch], bool], step: Callable[[Batch], None]
) -> None:
    if is_due(batch):
        with handing_over.slurm_lock(batch.id):
            if is_due(store.require(batch.id)):  # The lock's last holder may have done it.
                step(store.require(batch.id))


class _NoAnswerError(Exception):
    """Slurm's controller is down, so every further call would only wait for it."""


@contextmanager
def _noting_failure(batch_id: str, is_in_job: bool) -> Iterator[None]:
    try:
        yield
    except OSError:
        return
    except OrcaError as error:
        # Some sites take no submissions from compute nodes. A login node then tries at once.
        if not is_in_job:
            with suppress(OrcaError, OSError), store.changing(batch_id) as batch:
                batch.slurm_failed_at = time.time()
                if any(code.matches(error) for code in (SLURM_REFUSED, TOOL_FAILED, TOOL_MISSING)):
                    batch.slurm_refusal = error.message
        if SLURM_UNREACHABLE.matches(error) or LAUNCH_UNCERTAIN.matches(error):
            raise _NoAnswerError from error


def _close_if_ended(batch_id: str) -> None:
    if (batch := store.read(batch_id)) and batch.is_open:
        return
    with store.lock(on_cluster=True):
        batch = store.read(batch_id)
        if batch is None:
            store.remove(batch_id)  # Its submitter was killed before the commit point.
        elif batch.is_open:
            return
        elif batch.slurm_jobs:  # It stays marked until Slurm has been told to cancel them.
            store.delete_secrets(batch_id)
        else:
            store.close(batch, keep_in_status=batch.is_sweep or Entry(batch, 0).job() is None)
