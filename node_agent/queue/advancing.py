"""The one process that starts the queue's entries. It lives only while some have not ended.

An attempt is written down before it starts, and starts under an operation id made of the entry and
the attempt's number. So a successor can always tell whether it started, and never starts it twice.
"""

import errno
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread

from node_agent.jobs import queue_link, stop
from node_agent.jobs.registry import Job
from node_agent.protocol import jobs as job_codes
from node_agent.protocol.errors import LOCK_BUSY, Exit, OrcaError
from node_agent.queue import batches, dependencies, kinds, progress, store
from node_agent.queue.batches import Batch, Ending
from node_agent.queue.entries import Entry
from node_agent.queue.inbox import Inbox
from node_agent.queue.kinds.base import UndoSteps
from node_agent.queue.room import Room
from node_agent.system import failures

# More starts at once would only wait for each other at the admission lock.
_MAX_STARTS = 8
# While nothing happens, the pause between looks doubles from the first of these up to another.
_FIRST_PAUSE_SECONDS = 0.5
_POLLING_SECONDS = 15.0
_IDLE_SECONDS = 30.0
_SILENT_END_SECONDS = 2.0
_AFTER_REFUSAL_SECONDS = 5.0
# The entry may start later, so these do not use up an attempt.
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EAGAIN, errno.ENOMEM, errno.EMFILE)
_PASSING_CODES = (
    LOCK_BUSY,
    job_codes.SESSION_IN_USE,
    job_codes.GPUS_UNAVAILABLE,
    job_codes.LAUNCH_UNCERTAIN,
)


def advance(undo_steps: UndoSteps) -> None:
    """Run the queue until it is empty. Return at once if another process does."""
    if inbox := Inbox.claim():
        _Advancer(inbox, undo_steps).run()


class _Advancer:
    def __init__(self, inbox: Inbox, undo_steps: UndoSteps) -> None:
        self._inbox = inbox
        self._undo_steps = undo_steps
        # Only a guide to what is worth doing: each change reads its batch again, under the lock.
        self._batches: dict[str, Batch] = {}
        self._starts: dict[tuple[str, int], Future[Job]] = {}
        # For a batch whose start was refused: why, and when to try again.
        self._refusals: dict[str, tuple[str, float]] = {}
        self._reasons: dict[str, str] = {}
        self._longest_pause = _IDLE_SECONDS

    def run(self) -> None:
        changed: set[str] | None = None
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                if not self._reload(changed):
                    return
                self._round()
            except Exception as error:  # A full disk, perhaps. Everything can be tried again.
                failures.explain(error)
                time.sleep(_FIRST_PAUSE_SECONDS)
                changed = None
                continue
            if self._batches:
                was_woken, changed = self._inbox.wait(min(pause, self._longest_pause))
                pause = _FIRST_PAUSE_SECONDS if was_woken else min(2 * pause, _IDLE_SECONDS)
            else:
                changed = None

    def _reload(self, changed: set[str] | None) -> bool:
        """Read the `changed` batches, or all if None. Return False once the queue is empty."""
        if changed == set():
            return True
        with store.lock():
            if changed is None:
                self._batches.clear()
            for batch_id in store.open_ids() if changed is None else changed:
                self._batches.pop(batch_id, None)
                self._refusals.pop(batch_id, None)
                with suppress(OrcaError):  # It is damaged, or a later release's. `status` says so.
                    self._load(batch_id)
            if changed is None and not (self._batches or self._starts):
                # Under the lock, so that the next submission finds no process and starts one.
                self._inbox.close()
                return False
        return True

    def _load(self, batch_id: str) -> None:
        batch = store.read(batch_id)
        if batch is None:
            store.remove(batch_id)  # Its submitter was killed before the commit point.
        elif batch.is_open:
            kinds.named(batch.kind)
            self._batches[batch_id] = batch
        else:
            has_row = batch.is_sweep or Entry(batch, 0).job() is None
            store.close(batch, keep_in_status=has_row)

    def _change(self, batch_id: str, change: Callable[[Batch], object]) -> Batch:
        with store.changing(batch_id) as batch:
            change(batch)
        self._batches[batch_id] = batch
        if not batch.is_open:
            self._reload({batch_id})
        return batch

    def _round(self) -> None:
        for key in [key for key, start in self._starts.items() if start.done()]:
            self._record_start(*key, self._starts.pop(key))
        for batch in [batch for batch in self._batches.values() if batch.running]:
            self._record_endings(batch)
        self._start_what_fits()

    def _record_start(self, batch_id: str, point: int, start: Future[Job]) -> None:
        error = start.exception()

        def record(batch: Batch) -> None:
            if error is None:
                batch.running[point].job_id = start.result().id
            elif not isinstance(error, Exception) or not _is_passing(error):
                reason = failures.explain(error).message if isinstance(error, Exception) else ""
                batch.end(point, Ending("failed", time.time(), f"it could not start: {reason}"))
            else:
                reason = failures.explain(error).message
                self._refusals[batch_id] = reason, time.monotonic() + _AFTER_REFUSAL_SECONDS
                if Entry(batch, point).job() is None:
                    batch.put_back(point, time.time())

        attempt = self._change(batch_id, record).running.get(point)
        if attempt and attempt.is_cancelled and error is None:
            # Whoever cancelled it may not have stayed to see it start.
            grace = job_codes.DEFAULT_GRACE_SECONDS
            Thread(target=stop.stop, args=(start.result(), grace), daemon=True).start()

    def _record_endings(self, batch: Batch) -> None:
        endings = {}
        for point, attempt in list(batch.running.items()):
            if (batch.id, point) in self._starts:
                continue
            entry = Entry(batch, point)
            if ending := progress.ending(entry):
                endings[point] = ending
            elif attempt.job_id is None and not self._is_refused(batch):
                self._resume_start(entry)
        if not endings:
            return
        operation_ids = [batch.operation_id(point) for point in endings]

        def record(current: Batch) -> None:
            for point, operation_id in zip(endings, operation_ids, strict=True):
                if point in current.running and current.operation_id(point) == operation_id:
                    current.end(point, endings[point])

        self._change(batch.id, record)
        self._refusals.clear()  # What has ended may have been in their way.
        for operation_id in operation_ids:
            queue_link.remove_end_note(operation_id)

    def _resume_start(self, entry: Entry) -> None:
        """Go on with a start that an earlier process left, which may or may not have happened."""
        if entry.job() is None and entry.batch.running[entry.point].is_cancelled:
            self._change(entry.batch.id, lambda batch: batch.put_back(entry.point, time.time()))
        else:
            self._start_in_thread(entry)

    def _start_what_fits(self) -> None:
        waiting = [batch for batch in self._batches.values() if batches.QUEUED in batch.states]
        reasons = {}
        self._longest_pause = _IDLE_SECONDS
        if waiting:
            waiting.sort(key=Batch.rank)
            room = Room(self._batches.values(), waiting[0].settings)
            for batch in waiting:
                if reason := self._start_entries(batch, room):
                    reasons[batch.id] = reason
            for batch_id, count in room.passes.items():
                self._note_passes(batch_id, count)
            if room.needs_polling:
                self._longest_pause = _POLLING_SECONDS
        if self._refusals:
            self._longest_pause = _AFTER_REFUSAL_SECONDS
        if any(b.running and kinds.named(b.kind).ends_silently for b in self._batches.values()):
            self._longest_pause = _SILENT_END_SECONDS
        if reasons != self._reasons:
            self._reasons = reasons
            store.write_reasons(reasons)

    def _start_entries(self, batch: Batch, room: Room) -> str | None:
        """Start as many of the batch's entries as fit. Return what holds up the next one."""
        if batch.after or batch.after_any:
            if dependencies.drop_met(batch):
                room.needs_polling = True  # A worker, or a job of release 0.1, ends unannounced.
                return None
            batch = self._change(batch.id, _clear_dependencies)
        if self._is_refused(batch):
            return self._refusals[batch.id][0]
        while not batch.is_paused and (point := batch.states.find(batches.QUEUED)) >= 0:
            try:
                obstacle = kinds.named(batch.kind).obstacle(Entry(batch, point), room)
            except OrcaError as error:  # Such as a config that is being edited.
                obstacle, room.needs_polling = error.message, True
            if obstacle or len(self._starts) >= _MAX_STARTS:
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
            self._start_in_thread(Entry(batch, point))
        return batch

    def _start_in_thread(self, entry: Entry) -> None:
        start: Future[Job] = Future()

        def run() -> None:
            try:
                start.set_result(kinds.named(entry.batch.kind).start(entry, self._undo_steps))
            except Exception as error:
                start.set_exception(error)
            queue_link.wake()

        Thread(target=run, daemon=True).start()
        self._starts[entry.batch.id, entry.point] = start

    def _note_passes(self, batch_id: str, count: int) -> None:
        def note(batch: Batch) -> None:
            batch.times_passed += count

        self._change(batch_id, note)

    def _is_refused(self, batch: Batch) -> bool:
        if batch.id in self._refusals and self._refusals[batch.id][1] <= time.monotonic():
            del self._refusals[batch.id]
        return batch.id in self._refusals


def _clear_dependencies(batch: Batch) -> None:
    batch.after, batch.after_any = [], []


def _is_passing(error: Exception) -> bool:
    """Return whether a failure to start is the node's present state, and not the entry's fault."""
    if not isinstance(error, OrcaError):
        return isinstance(error, OSError) and error.errno in _OUT_OF_ROOM
    is_full = error.exit_code in (Exit.FULL, Exit.PM_FULL)
    return is_full or any(code.matches(error) for code in _PASSING_CODES)
