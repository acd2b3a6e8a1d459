"""Ending a job's processes: a signal, the grace period, then SIGKILL until none is left."""

import signal
import time
from collections.abc import Callable

from msgspec import Struct

from node_agent.protocol.run import ProcessInfo
from node_agent.system.process import processes, signal_order
from node_agent.system.process.ownership import Members, Ownership, Snapshot
from node_agent.system.process.processes import Pin, Process
from node_agent.system.process.signal_order import SignalOrder

# Freeing a few hundred gigabytes takes a killed process this long.
KILL_SECONDS = 15.0
_LONGEST_PAUSE = 0.1
_CHASE_SECONDS = 0.3
# A program may be waiting for a process that is held back, so none is held past this share of
# the grace period.
_LONGEST_HOLD = 0.9
# `tee` and the like exit by themselves at the end of their input, once they have written it out.
_DRAIN_SECONDS = 1.0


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
    known: Ownership,
    grace: float,
    *,
    send_term: bool = True,
    order: SignalOrder | None = None,
    on_progress: Callable[[SignalOrder], object] = lambda _: None,
    pause: Callable[[float], object] = time.sleep,
) -> Swept:
    """End the processes of `known`. Without `send_term`, only wait and then kill.

    `order` gives the signal, and may be one that an interrupted sweep passed to `on_progress`.
    """
    grace_ends = time.monotonic() + grace
    sender = _Sender(order or SignalOrder(), grace, on_progress)
    snapshot = Snapshot()
    members = known.look(snapshot)
    seen = {process.pin for process in members.owned}
    # Once the supervisor has exited, nothing shows that such a daemon came from the job.
    spared = {process.pin: process for process in members.spared}
    if send_term:
        # Only once, and not to what starts later: that may be the checkpoint being written.
        sender.begin(known, members, snapshot)
    killed: set[int] = set()
    empty_looks = 0 if members.owned else 1
    nap = 0.002
    while empty_looks < 2 and time.monotonic() < grace_ends + KILL_SECONDS:
        pause(nap)
        nap = min(nap * 1.5, _LONGEST_PAUSE) if members.owned else 0.005
        snapshot = Snapshot()
        members = known.look(snapshot)
        seen.update(process.pin for process in members.owned)
        spared |= {process.pin: process for process in members.spared}
        empty_looks = 0 if members.owned else empty_looks + 1
        sender.release(members)
        if time.monotonic() >= grace_ends:
            _signal(known, members, snapshot, signal.SIGKILL)
            has_escaped = killed and any(p.group not in killed for p in members.owned)
            if has_escaped and known.reaper:
                _kill_adopted(known, known.reaper)
            killed.update(process.group for process in members.owned)
            nap = 0.002 if time.monotonic() < grace_ends + 2 else _LONGEST_PAUSE
    # For one that hops from pid to pid faster than a scan can see.
    _signal(known, members, snapshot, signal.SIGKILL)
    ended = len(seen) - len(members.owned)
    still_running = [process for pin, process in spared.items() if processes.is_alive(pin)]
    return Swept(ended, sorted(killed), describe(members.owned), describe(still_running))


def _kill_adopted(known: Ownership, reaper: Pin) -> None:
    """For a moment, kill each of the job's processes as soon as `reaper` adopts it.

    A process that forks and exits in a loop outruns every scan of a busy machine. But each of its
    forks is adopted by the reaper, whose children can be listed at once.
    """
    deadline = time.monotonic() + _CHASE_SECONDS
    while processes.is_alive(reaper) and time.monotonic() < deadline:
        adopted = processes.look_at_all([reaper.pid, *processes.children(reaper.pid)])
        for process in known.look(Snapshot(adopted)).owned:
            processes.send(process.pin, signal.SIGKILL)
        time.sleep(0.0005)


class _Sender:
    """Sends the signals of a `SignalOrder`, each when its turn comes."""

    def __init__(
        self, order: SignalOrder, grace: float, on_progress: Callable[[SignalOrder], object]
    ) -> None:
        self._order = order
        self._has_grace = grace > 0
        self._on_progress = on_progress
        self._hold_ends = time.monotonic() + grace * _LONGEST_HOLD
        self._output_seen_at = time.monotonic()

    def begin(self, known: Ownership, members: Members, snapshot: Snapshot) -> None:
        order = self._order
        if order.has_begun:
            return
        signals = signal_order.plan(order, members.owned) if self._has_grace else []
        self._on_progress(order)
        is_uniform = all(number == order.number for _, number in signals)
        if is_uniform and not (order.helpers or order.readers):
            _signal(known, members, snapshot, order.number)
        else:
            for pin, number in signals:
                processes.send(pin, number)
        _signal(known, members, snapshot, signal.SIGCONT)
        order.has_begun = True
        self._on_progress(order)

    def release(self, members: Members) -> None:
        """Send TERM to those that were held back, if nothing needs them any longer."""
        order, now = self._order, time.monotonic()
        alive = {process.pin for process in members.owned}
        if alive.difference(order.readers):
            self._output_seen_at = now
        is_late = now >= self._hold_ends
        if is_late or alive.isdisjoint(order.programs):
            self._terminate(order.helpers)
        if is_late or now >= self._output_seen_at + _DRAIN_SECONDS:
            self._terminate(order.readers)

    def _terminate(self, held: list[Pin]) -> None:
        if held:
            for pin in held:
                processes.send(pin, signal.SIGTERM)
            held.clear()
            self._on_progress(self._order)


def describe(found: list[Process]) -> list[ProcessInfo]:
    # A name, never the arguments, which may hold a key.
    return [ProcessInfo(process.pid, process.name) for process in found[:100]]


def _signal(known: Ownership, members: Members, snapshot: Snapshot, *numbers: int) -> None:
    """Signal the job's processes: by group where it is wholly the job's, so no fork escapes."""
    owned = {process.pid for process in members.owned}
    mixed = {p.group for p in snapshot.table.values() if p.pid not in owned and not p.is_zombie}
    proven = [process.group for process in members.owned if process.session in known.sessions]
    groups = [group for group in dict.fromkeys([*proven, *known.sessions]) if group not in mixed]
    for number in numbers:
        for group in groups:
            processes.send_to_group(group, number)
        for process in members.owned:
            if process.group not in groups:
                processes.send(process.pin, number)
