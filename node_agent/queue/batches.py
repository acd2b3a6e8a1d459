"""A batch is one submission to the queue: a single entry, or all the points of a sweep.

Its record is small whatever its size, since it has one letter for the state of each point.
"""

from typing import Any, Literal

from msgspec import Struct

from node_agent.jobs import queue_link, registry
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.queue import SweepCounts
from node_agent.queue.slurm_jobs import REQUEUED, SPENT, STARTED, WAITING, SlurmJob
from node_agent.system.store.durable import Record

QUEUED, RUNNING, SUCCEEDED, FAILED, STOPPED = "qrsfx"

# A sweep is paused if this many of its first points fail, each within this time.
POINTS_THAT_PAUSE = 3
AT_ONCE_SECONDS = 30
_KEPT_ERRORS = 20
# The key in `Secrets.env`, which no variable can have, of the files that go into each worktree.
COPIED_FILES = "copied files"


class Attempt(Struct):
    """A point that is starting or running. It is on disk before the start begins."""

    started_at: float
    # None until the job is known to have started.
    job_id: str | None = None
    # `stop` was asked for, so it is not retried however it ends.
    is_cancelled: bool = False


class Ending(Struct):
    """How an attempt ended. `error` says why, if there is no job to tell of it."""

    outcome: Literal["succeeded", "failed", "stopped"]
    finished_at: float
    error: str | None = None
    # Slurm ended it, and may start it again by itself.
    may_be_requeued: bool = False


class Template(Record):
    """What every point of a batch is made from. It is written once, and holds no secret."""

    if_damaged = "Repair the file, or stop the entry and submit it again."

    # The kind's own form of the request.
    request: dict[str, Any]
    each: dict[str, list[str]] = {}
    env_names: list[str] = []


class QueuedSecrets(Record):
    """The values of `--env`. The file is deleted when the batch has no entry left to run."""

    env: dict[str, str]


class Batch(Record, kw_only=True):
    """A submission, and how far it has got. Change it only through `store.changing`."""

    if_damaged = "Repair the file, or remove its directory to drop those entries."

    # In the form of a job id: the session's name and a time stamp.
    id: str
    kind: str
    # The commands that submitted and retried it, so that repeating one adds nothing.
    operation_ids: list[str]
    fingerprint: str
    settings: NodeSettings
    build_directory: str
    submitted_at: float
    # Only the start of the command or task, for display.
    title: str
    is_sweep: bool = False
    # How the points' names end, if not in their numbers.
    labels: list[str] = []
    priority: int = 0
    retries: int = 0
    gpus: int = 0
    # Slurm starts its entries, and the queue's process does not.
    is_on_cluster: bool = False
    # The names that it still waits for.
    after: list[str] = []
    after_any: list[str] = []

    states: str
    running: dict[int, Attempt] = {}
    # For points that have run more than once: the current attempt, and the retries used so far.
    attempt_numbers: dict[int, int] = {}
    retries_used: dict[int, int] = {}
    errors: dict[int, str] = {}
    # How often smaller entries have taken GPUs while its next point did not fit.
    times_passed: int = 0
    may_pause: bool = True
    is_paused: bool = False
    started_at: float | None = None
    finished_at: float | None = None

    # The rest concerns only a cluster's batch.
    slurm_jobs: list[SlurmJob] = []
    # How many of its tasks Slurm may hold at once, as last found.
    most_slurm_tasks: int | None = None
    # When a call to Slurm last failed on a login node, and Slurm's words if it was a refusal.
    slurm_failed_at: float = 0
    slurm_refusal: str | None = None

    @property
    def session(self) -> str:
        return registry.session_of(self.id)

    @property
    def is_open(self) -> bool:
        return bool(self.running) or QUEUED in self.states

    def rank(self) -> tuple[int, str]:
        """Return what the queue is sorted by: priority, and then arrival."""
        return -self.priority, registry.stamp_of(self.id)

    def waits_only_for_slots(self) -> bool:
        return self.kind == "job" and not (
            self.gpus or self.after or self.after_any or self.is_paused
        )

    def name_of(self, point: int) -> str:
        if not self.is_sweep:
            return self.session
        return f"{self.session}-{self.labels[point] if self.labels else point + 1}"

    def names(self) -> list[str]:
        return [self.name_of(point) for point in range(len(self.states))]

    def point_named(self, name: str) -> int | None:
        if not self.is_sweep:
            return 0 if name == self.session else None
        label = name[len(self.session) + 1 :]
        if self.labels:
            point = self.labels.index(label) if label in self.labels else -1
        else:
            point = int(label) - 1 if label.isdecimal() else -1
        return point if 0 <= point < len(self.states) and self.name_of(point) == name else None

    def attempt_number(self, point: int) -> int:
        return self.attempt_numbers.get(point, 1)

    def operation_id(self, point: int) -> str:
        """Return the id under which the point's current attempt starts, and so starts only once."""
        return f"{queue_link.OPERATION_PREFIX}{self.id}.{point}.{self.attempt_number(point)}"

    def counts(self) -> SweepCounts:
        letters = (QUEUED, RUNNING, SUCCEEDED, FAILED, STOPPED)
        return SweepCounts(len(self.states), *map(self.states.count, letters))

    def slurm_job_named(self, name: str) -> SlurmJob | None:
        return next((job for job in self.slurm_jobs if job.name == name), None)

    def unsent_points(self) -> list[int]:
        """List the queued points for which Slurm has no task."""
        sent = {point for job in self.slurm_jobs for point in job.points(WAITING)}
        return [p for p, state in enumerate(self.states) if state == QUEUED and p not in sent]

    def begin(self, point: int, now: float) -> None:
        self._set(point, RUNNING)
        self.running[point] = Attempt(now)
        self.errors.pop(point, None)
        self.started_at = self.started_at or now
        self.times_passed = 0

    def put_back(self, point: int, now: float) -> None:
        """Take back an attempt that did not start. The next one has the same operation id."""
        if self.running.pop(point).is_cancelled:
            self.cancel([point], now)
        else:
            self._set(point, QUEUED)

    def end(self, point: int, ending: Ending) -> None:
        """Record how an attempt ended, and queue the next if it failed and has retries left."""
        attempt = self.running.pop(point)
        for job in self.slurm_jobs:
            if job.state_of(point) == STARTED:
                is_requeued = ending.may_be_requeued and not attempt.is_cancelled
                job.mark([point], REQUEUED if is_requeued else SPENT)
                if is_requeued:  # That is no fault of the job's, so it uses up no retry.
                    self.attempt_numbers[point] = self.attempt_number(point) + 1
                    self._set(point, QUEUED)
                    return
        self.finished_at = max(self.finished_at or 0, ending.finished_at)
        if ending.error and len(self.errors) < _KEPT_ERRORS:
            self.errors[point] = ending.error
        has_failed = ending.outcome == "failed"
        was_quick = ending.finished_at - attempt.started_at < AT_ONCE_SECONDS
        self.may_pause &= has_failed and was_quick
        if not has_failed:
            self._set(point, SUCCEEDED if ending.outcome == "succeeded" else STOPPED)
        elif self.retries_left(point) and not attempt.is_cancelled:
            self.retries_used[point] = self.retries_used.get(point, 0) + 1
            self.attempt_numbers[point] = self.attempt_number(point) + 1
            self._set(point, QUEUED)
        else:
            self._set(point, FAILED)
        if self.may_pause and self.states.startswith(FAILED * POINTS_THAT_PAUSE):
            self.is_paused = QUEUED in self.states

    def retries_left(self, point: int) -> int:
        return self.retries - self.retries_used.get(point, 0)

    def cancel(self, points: list[int], now: float) -> None:
        """Stop these points from starting, or from being retried if they have started."""
        for point in points:
            if point in self.running:
                self.running[point].is_cancelled = True
        if waiting := [point for point in points if point not in self.running]:
            self._set_all(waiting, STOPPED)
            self.finished_at = now

    def requeue(self, points: list[int]) -> None:
        """Queue ended points again, with all their retries."""
        for point in points:
            self.attempt_numbers[point] = self.attempt_number(point) + 1
            self.retries_used.pop(point, None)
            self.errors.pop(point, None)
        self._set_all(points, QUEUED)
        self.slurm_refusal = None

    def _set(self, point: int, state: str) -> None:
        self.states = self.states[:point] + state + self.states[point + 1 :]

    def _set_all(self, points: list[int], state: str) -> None:
        letters = list(self.states)
        for point in points:
            letters[point] = state
        self.states = "".join(letters)


def parse_operation_id(operation_id: str) -> tuple[str, int] | None:
    """Return the batch id and the point of a job that the queue started, or else None."""
    parts = operation_id.removeprefix(queue_link.OPERATION_PREFIX).split(".")
    is_ours = operation_id.startswith(queue_link.OPERATION_PREFIX) and len(parts) == 3
    return (parts[0], int(parts[1])) if is_ours and parts[1].isdecimal() else None
