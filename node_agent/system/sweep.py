"""Ending all that a claim covers: TERM, the grace period, then SIGKILL until none is left."""

import signal
import time
from collections.abc import Callable

from msgspec import Struct

from node_agent.protocol.jobs import ProcessInfo
from node_agent.system import processes
from node_agent.system.ownership import Claim, Members, Snapshot
from node_agent.system.processes import Process

# Freeing a few hundred gigabytes takes a killed process this long.
KILL_SECONDS = 15.0
_LONGEST_PAUSE = 0.1


class Swept(Struct):
    ended: int = 0
    sigkilled_pgids: list[int] = []
    survivors: list[ProcessInfo] = []
    spared: list[ProcessInfo] = []

    def followed_by(self, later: "Swept") -> "Swept":
        return Swept(
            self.ended + later.ended,
            sorted({*self.sigkilled_pgids, *later.sigkilled_pgids}),
            list({p.pid: p for p in self.survivors + later.survivors}.values()),
            list({p.pid: p for p in self.spared + later.spared}.values()),
        )


def sweep(
    claim: Claim,
    grace: float,
    *,
    send_term: bool = True,
    pause: Callable[[float], object] = time.sleep,
) -> Swept:
    grace_ends = time.monotonic() + grace
    snapshot = Snapshot()
    members = claim.look(snapshot)
    seen = {process.pin for process in members.owned}
    if send_term:
        # Only once, and not to what starts later: that may be the checkpoint being written.
        _signal(claim, members, snapshot, signal.SIGTERM, signal.SIGCONT)
    killed: set[int] = set()
    empty_looks = 0 if members.owned else 1
    nap = 0.002
    while empty_looks < 2 and time.monotonic() < grace_ends + KILL_SECONDS:
        pause(nap)
        nap = min(nap * 1.5, _LONGEST_PAUSE) if members.owned else 0.005
        snapshot = Snapshot()
        members = claim.look(snapshot)
        seen.update(process.pin for process in members.owned)
        empty_looks = 0 if members.owned else empty_looks + 1
        if time.monotonic() >= grace_ends:
            _signal(claim, members, snapshot, signal.SIGKILL)
            killed.update(process.group for process in members.owned)
            nap = 0.002 if time.monotonic() < grace_ends + 2 else _LONGEST_PAUSE
    # For one that hops from pid to pid faster than a scan can see.
    _signal(claim, members, snapshot, signal.SIGKILL)
    ended = len(seen) - len(members.owned)
    return Swept(ended, sorted(killed), describe(members.owned), describe(members.spared))


def describe(found: list[Process]) -> list[ProcessInfo]:
    # A name, never the arguments, which may hold a key.
    return [ProcessInfo(process.pid, process.name) for process in found[:100]]


def _signal(claim: Claim, members: Members, snapshot: Snapshot, *numbers: int) -> None:
    """By group where a group is wholly the job's, since no fork can outrun that."""
    owned = {process.pid for process in members.owned}
    mixed = {p.group for p in snapshot.table.values() if p.pid not in owned and not p.is_zombie}
    proven = [process.group for process in members.owned if process.session in claim.sessions]
    groups = [group for group in dict.fromkeys([*proven, *claim.sessions]) if group not in mixed]
    for number in numbers:
        for group in groups:
            processes.send_to_group(group, number)
        for process in members.owned:
            if process.group not in groups:
                processes.send(process.pin, number)
