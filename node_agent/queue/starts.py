"""The starts that are under way. Each has a thread, since a login or a worker's setup is slow."""

import errno
import time
from collections.abc import Iterator
from threading import Thread

import msgspec

from node_agent.jobs import queue_link
from node_agent.jobs.registry import Job
from node_agent.protocol import jobs as job_codes
from node_agent.protocol.errors import LOCK_BUSY, Exit, OrcaError
from node_agent.queue import kinds
from node_agent.queue.entries import Entry
from node_agent.queue.kinds.base import UndoSteps
from node_agent.system import failures

# Of one kind. More at once would only wait for each other at the admission lock.
_MAX_STARTS = 8
AFTER_REFUSAL_SECONDS = 5.0

# These are the node's present state, and no fault of the entry's, so they use up no attempt.
_TEMPORARY_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EAGAIN, errno.ENOMEM, errno.EMFILE)
_TEMPORARY_CODES = (
    LOCK_BUSY,
    job_codes.SESSION_IN_USE,
    job_codes.GPUS_UNAVAILABLE,
    job_codes.LAUNCH_UNCERTAIN,
)


class Start:
    """One try at starting an entry. Once it `is_over`, it has a `job` or else an `error`."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.is_over = False
        self.job: Job | None = None
        self.error = ""
        self.may_succeed_later = False

    def run(self, undo_steps: UndoSteps) -> None:
        try:
            self.job = kinds.named(self.entry.batch.kind).start(self.entry, undo_steps)
        except msgspec.ValidationError as error:
            self.error = f"a later release queued it, and must start it ({error})"
            self.may_succeed_later = True
        except Exception as error:
            self.error = failures.explain(error).message
            self.may_succeed_later = _is_temporary(error)
        self.is_over = True
        queue_link.wake()


class Starts:
    def __init__(self, undo_steps: UndoSteps) -> None:
        self._undo_steps = undo_steps
        self._by_operation: dict[str, Start] = {}
        # For each batch whose last start was refused: why, and when to try again.
        self._refusals: dict[str, tuple[str, float]] = {}

    def __len__(self) -> int:
        return len(self._by_operation)

    def __contains__(self, entry: Entry) -> bool:
        return entry.operation_id in self._by_operation

    def has_room_for(self, kind: str) -> bool:
        return sum(s.entry.batch.kind == kind for s in self._by_operation.values()) < _MAX_STARTS

    def begin(self, entry: Entry) -> None:
        start = Start(entry)
        Thread(target=start.run, args=(self._undo_steps,), daemon=True).start()
        self._by_operation[entry.operation_id] = start

    def take_finished(self) -> Iterator[Start]:
        for start in [start for start in self._by_operation.values() if start.is_over]:
            del self._by_operation[start.entry.operation_id]
            if start.job is None and (start.may_succeed_later or start.entry.job()):
                again_at = time.monotonic() + AFTER_REFUSAL_SECONDS
                self._refusals[start.entry.batch.id] = start.error, again_at
            yield start

    def refusal_of(self, batch_id: str) -> str | None:
        """Return why the batch's last start was refused, if it is too soon to try again."""
        reason, again_at = self._refusals.get(batch_id, (None, 0.0))
        return reason if time.monotonic() < again_at else None

    def has_refusals(self) -> bool:
        return any(map(self.refusal_of, self._refusals))

    def forget_refusals(self) -> None:
        self._refusals.clear()


def _is_temporary(error: Exception) -> bool:
    if not isinstance(error, OrcaError):
        return isinstance(error, OSError) and error.errno in _TEMPORARY_ERRNOS
    is_full = error.exit_code in (Exit.FULL, Exit.PM_FULL)
    return is_full or any(code.matches(error) for code in _TEMPORARY_CODES)
