"""The part of a cluster's batch that says which Slurm job is to run which of its points."""

from collections.abc import Iterable

from msgspec import Struct

# The states of a task. Only one that is PENDING or REQUEUED may claim its point.
PENDING, STARTED, REQUEUED, SPENT = "psr-"
WAITING = PENDING + REQUEUED

# A gate is one of these, or else an expression for sbatch's --dependency.
OPEN, HELD = "", "held"


class SlurmJob(Struct, kw_only=True):
    """One call of sbatch. It is on disk before the call begins, and goes once it is all SPENT."""

    name: str
    # None until Slurm is known to have accepted it.
    id: str | None = None
    # A reply was lost, so Slurm may hold another job of this name.
    may_have_twin: bool = True
    is_array: bool
    # Task N has the Nth letter, and runs the point `first_point` + N.
    first_point: int
    tasks: str
    # What keeps Slurm from starting it too early.
    gate: str
    # When it was submitted, or its gate changed. What squeue said before then is out of date.
    changed_at: float
    build_directory: str

    def points(self, states: str) -> list[int]:
        """List the points whose tasks are in one of these states."""
        return [self.first_point + task for task, state in enumerate(self.tasks) if state in states]

    def state_of(self, point: int) -> str:
        task = point - self.first_point
        return self.tasks[task] if 0 <= task < len(self.tasks) else SPENT

    def task_of(self, point: int) -> int | None:
        return point - self.first_point if self.is_array else None

    def id_of(self, point: int) -> str | None:
        """Return the id of the point's task, as Slurm's programs write it."""
        return f"{self.id}_{self.task_of(point)}" if self.id and self.is_array else self.id

    def mark(self, points: Iterable[int], state: str) -> None:
        letters = list(self.tasks)
        for point in points:
            letters[point - self.first_point] = state
        self.tasks = "".join(letters)
