"""Places a worker: chooses its node and provider, waits for room, and falls back to `local`."""

import sys
import time
from collections.abc import Sequence
from typing import Any

from controller import config, repository
from controller.client.placement import PlacementClient
from controller.fleet.placement import AUTO, Placed
from controller.fleet.placement.placer import Choice, Placer, enabled_nodes, name_lock
from controller.link.connection import Notify
from controller.link.fan import Connect
from controller.link.queueing import queued
from controller.ssh import LOCAL
from controller.state import ledger, operation_ids
from controller.workers import order
from node_agent.protocol import dispatch
from node_agent.protocol.config import NodeEntry
from node_agent.protocol.dispatch import ProviderRoom, Spawned
from node_agent.protocol.errors import TOO_LARGE, USAGE, Exit, OrcaError
from node_agent.protocol.jobs import check_session
from node_agent.protocol.options import from_arguments
from node_agent.protocol.placement import Offer
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.config.policy import backend_named
from node_agent.system.store import locks

_SAME_ANYWHERE = (USAGE.name, TOO_LARGE.name, dispatch.SESSION_TAKEN.name)

# Ready, is no cluster, weighted free slots, free leases, has no GPUs. Compared in order; higher is
# better.
Score = tuple[bool, bool, float, int, bool]


def spawn(
    node: str,
    session: str,
    *,
    among: Sequence[str] | None = None,
    queue_seconds: float = 0,
    fallback_local: bool = False,
    connect: Connect[PlacementClient],
    notify: Notify | None = None,
    **options: Any,
) -> Placed[Spawned]:
    """Spawn on `node`, which may be `auto`. `options` are those of `Node.spawn`."""
    check_session(session, new=not options.get("resume"))
    deadline = time.monotonic() + queue_seconds
    with Placer(connect, notify, among) as placer:
        spawner = _Spawner(placer, session, options)
        if fallback_local and node != AUTO and ledger.entries(LOCAL, session):
            node = LOCAL  # This is the repeat of a fallback.
        try:
            attempt = spawner.anywhere if node == AUTO else lambda: spawner.on(node)
            return queued(attempt, queue_seconds, placer.say)
        except OrcaError as error:
            is_down = error.exit_code == Exit.UNREACHABLE and node != LOCAL
            if not (fallback_local and is_down) or ledger.find_spawn(session):
                raise
            because = f"fell back to {LOCAL}: {error.message}"
        placer.say(because)
        left = max(deadline - time.monotonic(), 0)
        return Placed(queued(lambda: spawner.on(LOCAL), left, placer.say).reply, because)


class _Spawner:
    def __init__(
        self, placer: Placer[PlacementClient], session: str, options: dict[str, Any]
    ) -> None:
        self._placer = placer
        self._session = session
        self._options = options
        self._backend = backend_named(options["backend"])
        self._is_queued = from_arguments(SpawnOptions, options).is_queued()

    def on(self, node: str) -> Placed[Spawned]:
        try:
            return Placed(self._start(Choice(node, "")))
        except OrcaError as error:
            self._placer.note_failure(node, error)
            raise

    def anywhere(self) -> Placed[Spawned]:
        with name_lock(self._session):
            return self._place()

    def _place(self) -> Placed[Spawned]:
        project = repository.require(self._options.get("local_project"))
        ledger.enrol(project.common_dir)
        if earlier := self._earlier_choice():
            return Placed(self._start(earlier), earlier.because)
        if self._options.get("resume"):
            raise USAGE(f"the ledger has no worker {self._session}", "Name its node with -n.")
        entries = {name: config.entry(name) for name in enabled_nodes(self._placer.among)}
        provider = self._options.get("api_provider")
        offers = self._placer.ask_all(
            [name for name, entry in entries.items() if self._allows(name, entry)],
            lambda client: client.offer(entries[client.name], project, self._backend, provider),
        )
        rated = [
            pair
            for name, offer in offers.items()
            for pair in self._rate(name, entries[name], offer)
        ]
        rated.sort(key=lambda pair: pair[0], reverse=True)
        return self._placer.start_on_first(
            [choice for _, choice in rated], self._start, _SAME_ANYWHERE
        )

    def _start(self, choice: Choice) -> Spawned:
        options = dict(self._options)
        # A provider that suits one backend may not suit the others of a sweep.
        provider = None if "backend" in (options.get("each") or {}) else choice.provider
        if provider and provider != dispatch.provider_of(self._backend, None):
            options["api_provider"] = options.get("api_provider") or choice.provider
        return self._placer.client(choice.node).spawn(self._session, **options)

    def _earlier_choice(self) -> Choice | None:
        """Return the node and provider of an earlier try, which a repeat must use again."""
        wait = locks.Wait(f"another spawn of {self._session} to finish")
        while (entry := ledger.find_spawn(self._session)) and entry.is_being_sent():
            wait.pause()
        if entry is None:
            return None
        client = self._placer.client(entry.node)
        with operation_ids.repeating(entry.node, unanswered=entry.is_unsettled):
            workers = client.workers_named(entry.session)
        if not workers and ledger.find_spawn(self._session) is None:
            return None
        provider = next((worker.made.provider for worker in workers if worker.made), None)
        is_resumed = self._options.get("resume")
        return Choice(entry.node, f"{entry.node} has it already", None if is_resumed else provider)

    def _allows(self, name: str, entry: NodeEntry) -> bool:
        try:
            order.check_node(name, entry, self._backend)
        except OrcaError:
            return False
        return True

    def _rate(self, node: str, entry: NodeEntry, offer: Offer) -> list[tuple[Score, Choice]]:
        gaps = offer.report.gaps
        if gaps and all(gap.exit_code == Exit.FULL for gap in gaps) and not self._is_queued:
            self._placer.pass_over(node, gaps[0].as_error())
            return []
        rated = []
        for room in offer.providers:
            if room.refusal and not (self._is_queued and room.refusal.exit_code == Exit.FULL):
                self._placer.pass_over(node, room.refusal.as_error())
            else:
                rated.append(_rate_room(node, entry, offer, room))
        if not offer.providers and gaps:
            self._placer.pass_over(node, gaps[0].as_error())
        return rated


def _rate_room(
    node: str, entry: NodeEntry, offer: Offer, room: ProviderRoom
) -> tuple[Score, Choice]:
    """Score one provider on one node, and describe the readings behind the score.

    A node that seems unready or full is ranked last and not dropped, because only its own checks
    at spawn time can decide that.
    """
    report = offer.report
    leases = room.limit - room.held if room.limit else sys.maxsize
    provider = room.provider.removeprefix("backend:")
    free = f"{leases} of its {room.limit} leases free" if room.limit else "no limit on leases"
    sessions = entry.active_session_cap - (report.active_sessions or 0)
    slots = min(leases, sessions, entry.max_workers - offer.unfinished)
    quota = 1 if room.remaining_percent is None else room.remaining_percent / 100
    cores = report.cpu_count or 1
    is_cluster = report.runner == "slurm"
    busyness = 1 if is_cluster else 1 + round(offer.load / cores, 1)
    readings = [
        f"{provider} has {free}",
        *([] if room.remaining_percent is None else [f"{room.remaining_percent:g}% of quota left"]),
        f"you have {offer.unfinished} unfinished there (max_workers is {entry.max_workers})",
        "Slurm will start it" if is_cluster else f"load {offer.load:.1f} on {cores} cores",
    ]
    is_ready = slots > 0 and report.root is not None and not report.gaps
    # Between equals, the machine with GPUs is left to the jobs that need them.
    score = is_ready, not is_cluster, slots * quota / busyness, leases, not offer.has_gpus
    return score, Choice(node, ", ".join(readings), room.provider)
