"""The one process that starts the queue's entries. It lives only while some have not ended.

An attempt is written down before it starts, and starts under an operation id made of the entry and
the attempt's number. So a successor can always tell whether it started, and never starts it twice.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Protocol

from node_agent.jobs import queue_link, registry, stop
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS
from node_agent.queue import batches, dependencies, kinds, progress, store
from node_agent.queue.batches import Batch, Ending
from node_agent.queue.entries import Entry
from node_agent.queue.inbox import Inbox
from node_agent.queue.kinds.base import UndoSteps
from node_agent.queue.room import POLLING_SECONDS, GpuReadings, Room
from node_agent.queue.starts import AFTER_REFUSAL_SECONDS, Start, Starts
from node_agent.system import failures
from node_agent.system.store import build

# While nothing happens, the pause between rounds doubles from the first of these to the second.
_FIRST_PAUSE_SECONDS = 0.5
_IDLE_SECONDS = 30.0
_SILENT_END_SECONDS = 2.0


class Observer(Protocol):
    """Is told of each batch whose row in `status` may have changed, and each job's start or end."""

    def record_batch(self, batch: Batch, /) -> object: ...

    def record_job(self, job: Job, /) -> object: ...


def advance(undo_steps: UndoSteps, observer: Observer) -> None:
    """Run the queue until it is empty. Return at once if another process does."""
    if inbox := Inbox.claim():
        # cron sets SHELL to sh, whose login would skip the user's bash or zsh profile.
        if (latest := store.read_latest_build()) and latest.shell:
            os.environ["SHELL"] = latest.shell
        _Advancer(inbox, Starts(undo_steps), observer).run()


class _Advancer:
    def __init__(self, inbox: Inbox, starts: Starts, observer: Observer) -> None:
        self._inbox = inbox
        self._observer = observer
        self._unreported: dict[str, Batch] = {}
        self._unreported_jobs: list[Job] = []
        self._held_ids: set[str] = set()
        self._starts = starts
        # Only a guide to what is worth doing: each change reads its batch again, under the lock.
        self._batches: dict[str, Batch] = {}
        # Damaged, or a later release's. `status` says so, and the user may repair them.
        self._unreadable_ids: set[str] = set()
        self._gpu_readings = GpuReadings()
        self._reasons: dict[str, str] = {}
        self._longest_pause = _IDLE_SECONDS
        self._has_failed = False
        # Another build that has changed the queue, and may have used options that we do not know.
        self._successor: store.LatestBuild | None = None

    def run(self) -> None:
        changed: set[str] | None = None
        pause = _FIRST_PAUSE_SECONDS
        while True:
            self._longest_pause, self._has_failed = _IDLE_SECONDS, False
            with self._surviving():
                is_empty = changed != set() and not self._reload(changed)
                self._report()
                if is_empty:
                    return
                self._round()
                self._report()
            if not (self._batches or self._starts or self._has_failed):
                changed = None
                continue
            was_woken, changed = self._inbox.wait(min(pause, self._longest_pause))
            pause = _FIRST_PAUSE_SECONDS if was_woken else min(2 * pause, _IDLE_SECONDS)
            if changed != set():
                latest = store.read_latest_build()
                self._successor = latest if latest and latest.directory != build.DIRECTORY else None
            if self._has_failed:
                changed = None
            elif changed is not None:
                changed |= self._unreadable_ids

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Go on after a failure, such as a full disk. The next round starts from the files."""
        try:
            yield
        except Exception as error:
            failures.explain(error)  # Leaves a report, if the error was not foreseen.
            self._has_failed = True
            self._look_again_within(AFTER_REFUSAL_SECONDS)

    def _report(self) -> None:
        """Tell the observer what has changed. It is called outside the queue's lock."""
        while self._unreported_jobs:
            self._observer.record_job(self._unreported_jobs.pop(0))
        changed, self._unreported = self._unreported, {}
        for batch_id in sorted(changed, key=registry.stamp_of):
            self._observer.record_batch(changed[batch_id])

    def _look_again_within(self, seconds: float) -> None:
        self._longest_pause = min(self._longest_pause, seconds)

    def _reload(self, changed: set[str] | None) -> bool:
        """Read the `changed` batches, or all if None. Return False once the queue is empty."""
        with store.lock():
            if changed is None:
                self._batches.clear()
            for batch_id in store.open_ids_of_host() if changed is None else changed:
                self._batches.pop(batch_id, None)
                self._unreadable_ids.add(batch_id)
                with suppress(OrcaError):
                    self._load(batch_id)
                    self._unreadable_ids.remove(batch_id)
            if changed is None and not (self._batches or self._starts or self._successor):
                # Under the lock, so that the next submission finds no process and starts one.
                self._inbox.close()
                return False
        return True

    def _load(self, batch_id: str) -> None:
        batch = store.read(batch_id)
        if batch is None:
            store.remove(batch_id)  # Its submitter was killed before the commit point.
            return
        self._unreported[batch_id] = batch
        if batch.is_open:
            kinds.named(batch.kind)
            self._batches[batch_id] = batch
        else:
            store.close(batch, keep_in_status=batch.is_sweep or Entry(batch, 0).job() is None)

    def _change(self, batch_id: str, change: Callable[[Batch], object]) -> Batch:
        with store.changing(batch_id) as batch:
            change(batch)
        self._batches[batch_id] = self._unreported[batch_id] = batch
        if not batch.is_open:
            self._reload({batch_id})
        return batch

    def _round(self) -> None:
        for start in self._starts.take_finished():
            with self._surviving():
                self._record_start(start)
        if self._successor and not self._starts:
            argv, self._successor = self._successor.argv, None
            if all(os.path.exists(word) for word in argv if word.startswith("/")):
                os.execv(argv[0], argv)
        for batch in [batch for batch in self._batches.values() if batch.running]:
            with self._surviving():
                self._record_endings(batch)
        self._start_what_fits()
        if self._starts.has_refusals():
            self._look_again_within(AFTER_REFUSAL_SECONDS)

    def _record_start(self, start: Start) -> None:
        point = start.entry.point

        def record(batch: Batch) -> None:
            if point not in batch.running or batch.operation_id(point) != start.entry.operation_id:
                return  # It ended at once, and a `stop` or a `retry` has recorded that.
            if start.job:
                batch.running[point].job_id = start.job.id
            elif Entry(batch, point).job():
                return  # It may have started. Repeating the start will tell.
            elif start.may_succeed_later:
                batch.put_back(point, time.time())
            else:
                batch.end(
                    point, Ending("failed", time.time(), f"it could not start: {start.error}")
                )

        attempt = self._change(start.entry.batch.id, record).running.get(point)
        if start.job:
            self._unreported_jobs.append(start.job)
        if start.job and attempt and attempt.is_cancelled:
            # Whoever cancelled it may not have stayed to see it start.
            Thread(target=stop.stop, args=(start.job, DEFAULT_GRACE_SECONDS), daemon=True).start()

    def _record_endings(self, batch: Batch) -> None:
        endings: list[tuple[Entry, Ending]] = []
        for point, attempt in batch.running.items():
            if (entry := Entry(batch, point)) in self._starts:
                continue
            if ending := progress.ending(entry):
                endings.append((entry, ending))
            elif attempt.job_id is None and not self._starts.refusal_of(batch.id):
                self._resume_start(entry)
            elif kinds.named(batch.kind).ends_silently:
                self._look_again_within(_SILENT_END_SECONDS)

        def record(current: Batch) -> None:
            for entry, ending in endings:
                is_same = current.operation_id(entry.point) == entry.operation_id
                if is_same and entry.point in current.running:
                    current.end(entry.point, ending)

        if endings:
            self._change(batch.id, record)
            self._starts.forget_refusals()  # What has ended may have been in their way.
        for entry, _ in endings:
            queue_link.remove_end_note(entry.operation_id)
            # Its supervisor may have been killed, or the node restarted.
            self._unreported_jobs += filter(None, [entry.job()])

    def _resume_start(self, entry: Entry) -> None:
        """Go on with a start that was cut short, and so may or may not have happened."""
        if entry.job() is None and entry.batch.running[entry.point].is_cancelled:
            self._change(entry.batch.id, lambda batch: batch.put_back(entry.point, time.time()))
        else:
            self._starts.begin(entry)

    def _start_what_fits(self) -> None:
        waiting = [batch for batch in self._batches.values() if batches.QUEUED in batch.states]
        waiting.sort(key=Batch.rank)
        reasons = {}
        if waiting:
            room = Room(self._batches.values(), waiting[0].settings, self._gpu_readings)
            # A sweep with a failed point is open, and yet holds what comes after it.
            open_names = {
                b.session for b in self._batches.values() if batches.FAILED not in b.states
            }
            for batch in waiting:
                if room.lacked_slot and batch.waits_only_for_slots():  # As most of a long queue do.
                    reasons[batch.id] = room.lacked_slot
                    continue
                with self._surviving():
                    is_ready = self._has_met_dependencies(batch, open_names)
                    if is_ready and (reason := self._start_entries(batch, room)):
                        reasons[batch.id] = reason
            for batch_id, count in room.passes.items():
                self._note_passes(batch_id, count)
            if room.needs_polling:
                self._look_again_within(POLLING_SECONDS)
        if reasons != self._reasons:
            self._reasons = reasons
            store.write_reasons(reasons)

    def _has_met_dependencies(self, batch: Batch, open_names: set[str]) -> bool:
        pending = batch.after + batch.after_any
        if open_names.issuperset(pending):  # Spares a long chain from being read in every round.
            self._note_hold(batch, False)
            return not pending
        wait = dependencies.drop_met(batch)
        self._note_hold(batch, wait is not None and wait.is_held)

        def keep_unmet(current: Batch) -> None:
            current.after, current.after_any = batch.after, batch.after_any

        if (unmet := batch.after + batch.after_any) != pending:
            self._change(batch.id, keep_unmet)
        if unmet:  # A worker, or a job of release 0.1, ends unannounced.
            self._look_again_within(POLLING_SECONDS)
        return not unmet

    def _note_hold(self, batch: Batch, is_held: bool) -> None:
        if is_held != (batch.id in self._held_ids):
            self._held_ids ^= {batch.id}
            self._unreported[batch.id] = batch

    def _start_entries(self, batch: Batch, room: Room) -> str | None:
        """Start as many of the batch's entries as fit. Return what holds up the next one."""
        if self._successor and batch.build_directory == self._successor.directory:
            return None
        if refusal := self._starts.refusal_of(batch.id):
            return refusal
        while not batch.is_paused and (point := batch.states.find(batches.QUEUED)) >= 0:
            try:
                obstacle = kinds.named(batch.kind).obstacle(Entry(batch, point), room)
            except OrcaError as error:  # Such as a config that is being edited.
                obstacle, room.needs_polling = error.message, True
            if obstacle or not self._starts.has_room_for(batch.kind):
                return obstacle
            batch = self._begin(batch.id, point, room)
        return None

    def _begin(self, batch_id: str, point: int, room: Room) -> Batch:
        def begin(batch: Batch) -> None:
            if batch.states[point] == batches.QUEUED:  # It may have been stopped just now.
                batch.begin(point, time.time())

        batch = self._change(batch_id, begin)
        if point in batch.running:
            room.take(batch)
            self._starts.begin(Entry(batch, point))
        return batch

    def _note_passes(self, batch_id: str, count: int) -> None:
        def note(batch: Batch) -> None:
            batch.times_passed += count

        self._change(batch_id, note)
