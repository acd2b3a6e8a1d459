"""Which processes provably belong to a job.

A process's name is never proof that it belongs. It can only be a reason to spare it.
"""

import os
import re
from collections.abc import Iterable

from msgspec import Struct

from node_agent.system.process import processes
from node_agent.system.process.processes import Pin, Process

TAG = "ORCA_JOB_ID"
# A `run` is no job: it belongs to the job that asked for it, if one did.
RUN_TAG_PREFIX = "run:"

_DAEMONS = {"tmux", "tmux: server", "screen", "SCREEN", "ssh-agent", "gpg-agent"}


class Snapshot:
    """The processes at one moment. Several `Ownership`s can share one."""

    def __init__(self, table: dict[int, Process] | None = None) -> None:
        self.table = processes.table() if table is None else table
        self._environments: dict[int, dict[str, str]] = {}

    def environment(self, process: Process) -> dict[str, str]:
        """Return the variables that say which job or multiplexer a process came from."""
        if process.pid not in self._environments:
            self._environments[process.pid] = processes.variables(process.pid, (TAG, "TMUX", "STY"))
        return self._environments[process.pid]

    def parent(self, process: Process) -> Process | None:
        found = self.table.get(process.parent)
        return found if found and found != process and found.started <= process.started else None


class Members(Struct):
    """Living processes, oldest first. `spared` came from the job but serve others too."""

    owned: list[Process]
    spared: list[Process]


class Ownership:
    """What is known of a job's processes. It learns from each look, and so keeps hold of orphans.

    A process is the job's if it was recorded, carries the tag, descends from one of the job's
    or from the `reaper`, or is in a session (and so, a process group) that one of them founded.
    """

    def __init__(
        self,
        tag: str | None,
        *,
        main: Pin | None = None,
        reaper: Pin | None = None,
        recorded: Iterable[Pin] = (),
    ) -> None:
        self.tag = tag
        self.main = main
        self.reaper = reaper
        self.recorded = {*recorded, *([main] if main else [])}
        # Recorded by other jobs.
        self.foreign: set[Pin] = set()
        # Whoever is stopping the job may have come from it.
        self.stoppers = {processes.pin_of(os.getpid())}
        self.sessions: set[int] = set()

    def look(self, snapshot: Snapshot | None = None) -> Members:
        """Find the job's living processes, and remember them for later calls."""
        snapshot = snapshot or Snapshot()
        everyone = sorted(snapshot.table.values(), key=lambda p: (p.started, p.pid))
        self._forget_ended_sessions(snapshot)
        related: set[int] = set()
        while new := [
            p for p in everyone if p.pid not in related and self._is_related(p, related, snapshot)
        ]:
            related.update(process.pid for process in new)
            founders = related | {pin.pid for pin in self.recorded if pin.pid not in snapshot.table}
            founded = (p.session for p in new if p.session in founders)
            self.sessions.update(filter(processes.may_belong_to_a_job, founded))
        members = Members([], [])
        for process in everyone:
            if (
                process.pid in related
                and not process.is_zombie
                and process.pin not in self.stoppers
            ):
                shared = self._serves_others(process, related, snapshot)
                (members.spared if shared else members.owned).append(process)
        self.sessions -= {process.pid for process in members.spared}
        self.recorded.update(process.pin for process in members.owned)
        return members

    def _forget_ended_sessions(self, snapshot: Snapshot) -> None:
        """Forget sessions with no member left, since an unrelated process may reuse the id."""
        inhabited = {process.session for process in snapshot.table.values()}
        for session in list(self.sessions):
            leader = snapshot.table.get(session)
            reused = leader and not leader.is_zombie and leader.pin not in self.recorded
            if reused or not (session in inhabited or processes.send_to_group(session, 0)):
                self.sessions.remove(session)

    def _is_related(self, process: Process, related: set[int], snapshot: Snapshot) -> bool:
        if process.pin == self.reaper or not processes.may_belong_to_a_job(process.pid):
            return False
        if process.pin in self.recorded or process.session in self.sessions:
            return True
        parent = snapshot.parent(process)
        if parent and (parent.pid in related or parent.pin == self.reaper):
            return True
        return (
            self.tag is not None
            and snapshot.environment(process).get(TAG) == self.tag
            and processes.user_id(process.pid) == os.getuid()
        )

    def _serves_others(self, process: Process, related: set[int], snapshot: Snapshot) -> bool:
        """Return whether it, or an ancestor that came from the job, is shared or another job's."""
        while process.pin != self.main:
            environment = snapshot.environment(process)
            tag = environment.get(TAG)
            if tag != self.tag and process.pin in self.foreign:
                return True
            if tag and tag != self.tag and not tag.startswith(RUN_TAG_PREFIX):
                return True
            if _is_shared_daemon(process):
                return True
            parent = snapshot.parent(process)
            if parent is None or parent.pid not in related:
                # Our jobs start with neither variable: this orphan came out of someone's pane.
                return self.tag is not None and ("TMUX" in environment or "STY" in environment)
            process = parent
        return False


def _is_shared_daemon(process: Process) -> bool:
    detached = process.session == process.pid
    if process.name != "ssh":
        return detached and process.name in _DAEMONS
    words = " ".join(processes.arguments(process.pid))
    # A master's jump host is an `ssh -W`, which ends by itself when nothing uses it.
    is_master = re.search(r"\[mux\]| -[A-Za-z]*M|ControlMaster", words)
    # One whose arguments cannot be read may be a master too.
    return " -W " in words or (detached and (is_master is not None or not words))
