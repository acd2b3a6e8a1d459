"""What is free for the queue at one moment: slots for jobs, and GPUs."""

import time
from collections.abc import Iterable
from functools import cached_property

from node_agent.jobs import gpus, records, registry
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import Gpu
from node_agent.queue.batches import Batch
from node_agent.system import config
from node_agent.system.process import resources

# After smaller entries have passed one this often, GPUs that come free are kept for it.
MAX_TIMES_PASSED = 2


_FRESH_SECONDS = 0.5
# Other users announce nothing, so what they free is found only by looking.
POLLING_SECONDS = 15.0


class GpuReadings:
    """The GPUs as last read. nvidia-smi is slow, so it runs ever less often while nothing changes.

    A reading is dropped when one of our GPU jobs starts or ends. The next few come quickly, because
    the driver takes a moment to release a dead process's memory.
    """

    def __init__(self) -> None:
        self._cards: list[Gpu] | OrcaError = []
        self._claims: set[str] | None = None
        self._read_at = 0.0
        self._lifetime = _FRESH_SECONDS

    def read(self, settings: NodeSettings) -> list[Gpu] | OrcaError:
        claims = set()
        for job in registry.unfinished():
            record = job.try_read(records.JOB, records.JobRecord)
            if record is None or record.gpus:
                claims.add(job.id)
        if claims != self._claims:
            self._lifetime = _FRESH_SECONDS
        elif time.monotonic() - self._read_at < self._lifetime:
            return self._cards
        else:
            self._lifetime = min(2 * self._lifetime, POLLING_SECONDS)
        self._claims, self._read_at = claims, time.monotonic()
        try:
            self._cards = gpus.read(settings)
        except OrcaError as error:
            self._cards = error
        return self._cards


class Room:
    """It lasts for one round of starts, and counts what that round hands out.

    It is only an estimate that spares futile starts. The launch decides, under the admission lock.
    """

    def __init__(
        self, open_batches: Iterable[Batch], settings: NodeSettings, readings: GpuReadings
    ) -> None:
        self._readings = readings
        self._settings = settings
        self._slots_taken = 0
        # For starts that are under way, and whose jobs may not have claimed them yet.
        self._gpus_promised = 0
        # The first batch in this round that lacked GPUs which our own jobs will free.
        self._first_in_line: Batch | None = None
        # Smaller entries have taken GPUs ahead of that batch, this many times in this round.
        self.passes: dict[str, int] = {}
        # Set when something waits for a change that no process of ours will announce.
        self.needs_polling = False
        # Once a job has lacked a slot, so will every later one in this round, for this reason.
        self.lacked_slot: str | None = None
        for batch in open_batches:
            for attempt in batch.running.values():
                self._count(batch, has_job=attempt.job_id is not None)

    def take(self, batch: Batch) -> None:
        """Count an entry of `batch` as starting."""
        self._count(batch, has_job=False)
        if batch.gpus and (passed := self._first_in_line):
            self.passes[passed.id] = self.passes.get(passed.id, 0) + 1

    def lack_of_slot(self) -> str | None:
        """Return why a job without GPUs cannot start now, or None if it can."""
        if 0 < self._max_jobs <= self._slots_taken:
            self.lacked_slot = f"waiting for a job slot (concurrency.max_jobs is {self._max_jobs})"
        return self.lacked_slot

    def lack_of_gpus(self, batch: Batch) -> str | None:
        """Return why an entry of `batch` cannot have its GPUs now, or None if it can."""
        first = self._first_in_line
        if first and first.times_passed + self.passes.get(first.id, 0) >= MAX_TIMES_PASSED:
            return f"GPUs are being kept for {first.session}, which is ahead and needs {first.gpus}"
        if isinstance(self._cards, OrcaError):
            self.needs_polling = True
            return f"which GPUs are free is not known: {self._cards.message}"
        free = max(sum(card.free for card in self._cards) - self._gpus_promised, 0)
        if batch.gpus <= free:
            return None
        if first is None and will_fit(batch.gpus, self._cards):
            self._first_in_line = batch
        others = [card for card in self._cards if not (card.free or _is_ours(card))]
        self.needs_polling |= bool(others) or batch.gpus > len(self._cards)
        held = "".join(f"; GPU {card.index}: {card.held_by()}" for card in others[:2])
        wanted = "a GPU" if batch.gpus == 1 else f"{batch.gpus} GPUs"
        return f"waiting for {wanted} ({free} of {len(self._cards)} free{held})"

    def _count(self, batch: Batch, *, has_job: bool) -> None:
        if batch.gpus:
            self._gpus_promised += 0 if has_job else batch.gpus
        elif batch.kind == "job":
            self._slots_taken += 1

    @cached_property
    def _max_jobs(self) -> int:
        limit = config.node_config(self._settings).concurrency.max_jobs
        return resources.cores() if limit is None else limit

    @cached_property
    def _cards(self) -> list[Gpu] | OrcaError:
        return self._readings.read(self._settings)


def will_fit(count: int, cards: list[Gpu]) -> bool:
    """Return whether `count` GPUs will be free once our own jobs end.

    If not, other users are in the way, and keeping GPUs idle for the entry would gain nothing.
    """
    return count <= sum(card.free or _is_ours(card) for card in cards)


def _is_ours(card: Gpu) -> bool:
    return any(holder.session for holder in card.holders)
