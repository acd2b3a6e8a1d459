"""Recording a job's processes as they appear, at a cost that an idle supervisor can afford."""

from contextlib import suppress

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.system.process import processes
from node_agent.system.process.ownership import Ownership, Snapshot
from node_agent.system.process.processes import Pin
from node_agent.system.store import durable


class Tracker:
    def __init__(self, job: Job, main: Pin, supervisor: Pin) -> None:
        self._job = job
        self._main = main
        self._supervisor = supervisor
        self._listed: set[int] = set()
        self._family = {supervisor.pid, main.pid}
        self._recorded = self._saved = {main}
        self._is_unsaved = False

    def scan(self) -> None:
        """Look only at new pids, and at the rest of the family if any of those joins it."""
        present = processes.pids()
        new = processes.look_at_all(present - self._listed).values()
        self._listed = present
        self._family &= present
        size = len(self._family)
        for process in sorted(new, key=lambda found: (found.started, found.pid)):
            if process.parent in self._family or process.session == self._main.pid:
                self._family.add(process.pid)
        if len(self._family) > size or self._is_unsaved:
            self._is_unsaved = True  # Until it is written, so that a failure is tried again.
            self._record()

    def _record(self) -> None:
        table = processes.look_at_all(self._family)
        known = Ownership(
            self._job.id, main=self._main, reaper=self._supervisor, recorded=self._recorded
        )
        self._recorded = {process.pin for process in known.look(Snapshot(table)).owned}
        with suppress(OSError):
            if self._recorded - self._saved:
                seen = records.SeenRecord(list(self._recorded))
                durable.write_json(self._job.path(records.SEEN), seen, sync=False)
                self._saved = self._recorded
            self._is_unsaved = False
