"""Finding the workers that change the same file, and so may conflict when they land."""

from collections import defaultdict
from collections.abc import Iterable

from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus


def leave_out(merged: WorkerStatus, jobs: Iterable[JobStatus]) -> None:
    """Take a worker out of every overlap, because its work has been merged."""
    merged.changed_files, merged.overlaps = [], {}
    for job in jobs:
        if isinstance(job, WorkerStatus):
            kept = {
                path: [name for name in names if name != merged.session]
                for path, names in job.overlaps.items()
            }
            job.overlaps = {path: names for path, names in kept.items() if names}


def mark(jobs: Iterable[JobStatus]) -> None:
    """Add to each worker's `overlaps` the files that it shares with the others among `jobs`."""
    changers: dict[tuple[str | None, str], list[WorkerStatus]] = defaultdict(list)
    for job in jobs:
        if isinstance(job, WorkerStatus):
            for path in job.changed_files:
                changers[job.repository, path].append(job)
    for (_, path), workers in changers.items():
        for worker in workers:
            if others := {other.session for other in workers if other is not worker}:
                worker.overlaps[path] = sorted(others.union(worker.overlaps.get(path, ())))
