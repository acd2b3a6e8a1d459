"""Watching one running job for changes, at the cost of a few `stat` calls while there are none."""

import os
import time
from contextlib import suppress

from node_agent.events import recording
from node_agent.jobs import job_processes
from node_agent.jobs.registry import Job
from node_agent.system.process import processes
from node_agent.workers import record, report

# Some file systems keep times to the second, so a second change may leave a time as it was.
_CLOCK_STEP_SECONDS = 1.1


class Files:
    """Tells whether any of some files or directories has been modified."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._times: list[int] | None = None
        self._recheck_at: float | None = None

    def have_changed(self) -> bool:
        """Return True at first, after each change, and once more when that change has settled."""
        times, now = list(map(_modified_ns, self._paths)), time.monotonic()
        if times != self._times:
            self._times, self._recheck_at = times, now + _CLOCK_STEP_SECONDS
            return True
        if self._recheck_at is None or now < self._recheck_at:
            return False
        self._recheck_at = None
        return True


class JobWatch:
    def __init__(self, job: Job) -> None:
        self.job = job
        made = job.try_read(record.FILE, record.WorkerRecord)
        # Every record is renamed into the job's directory, which changes that directory's time.
        self._files = Files([job.directory, *(report.paths(made) if made else ())])
        self._supervisor: processes.Pin | None = None
        self.is_up_to_date = False

    def tick(self) -> None:
        """Record the job's state if it may have changed."""
        if self._files.have_changed() or not self.is_up_to_date:
            self.is_up_to_date = recording.record_job(self.job)

    def tick_from_outside(self) -> None:
        """Like `tick`, but also notice the end of a job whose supervisor has been killed."""
        self._supervisor = self._supervisor or job_processes.supervisor_pin(self.job)
        if self._supervisor and not processes.is_alive(self._supervisor):
            self.is_up_to_date = False
        self.tick()


def _modified_ns(path: str) -> int:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return 0
