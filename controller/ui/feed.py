"""Keeps each node's status fresh. Events say when to ask, and a slow poll brings the rest."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial

from msgspec import structs

from controller import Fleet, FleetEvent, JobStatus, Node, NodeView, OrcaError, WorkerStatus
from controller.ui.threads import in_thread
from node_agent.protocol import attention
from node_agent.protocol.errors import UNREACHABLE
from node_agent.protocol.review import WorkerUsage

FINISHED_ON_EACH_NODE = 50

# Progress, latest lines, load and GPUs have no events.
POLL_SECONDS = 15
# The least pause between two calls to a node, in which a burst of events becomes one.
_COALESCE_SECONDS = 0.25
_SETTLE_SECONDS = 1
# ssh gives up on a silent connection only after 45 s.
_SILENCE_SECONDS = 10
_SILENCE_HINT = "The dashboard goes on waiting. To find the cause, run: orca-ctl doctor"
# The node reads whole transcripts for it.
_QUOTA_SECONDS = 120
_NEW_WORKER_QUOTA_SECONDS = 5


class NodeFeed:
    """One node's latest answers. `view` is None until it has answered or failed."""

    def __init__(self, fleet: Fleet, name: str, on_change: Callable[[], None]) -> None:
        self.name = name
        self.view: NodeView | None = None
        self.quotas: list[WorkerUsage] = []
        # The sweeps whose points are wanted, by name, and those points.
        self.open_sweeps: set[str] = set()
        self.points: list[JobStatus] = []
        self._fleet = fleet
        self._on_change = on_change
        self._is_due = asyncio.Event()
        self._second_look: asyncio.TimerHandle | None = None
        self._seen_at: float | None = None
        self._quotas_asked_at = -math.inf
        self._quota_task: asyncio.Task[None] | None = None
        self._task = asyncio.create_task(self._follow())

    @cached_property
    def client(self) -> Node:
        """The node's client. Reading the config for it may raise, so get it in a thread."""
        return self._fleet.node(self.name)

    def refresh(self) -> None:
        self._is_due.set()

    def refresh_twice(self) -> None:
        """Refresh now and again shortly: an agent reports its dialog before it has drawn it."""
        self.refresh()
        if self._second_look:
            self._second_look.cancel()
        self._second_look = asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self.refresh)

    def close(self) -> None:
        for task in filter(None, (self._task, self._quota_task)):
            task.cancel()
        if "client" in vars(self):
            self.client.close()

    async def _follow(self) -> None:
        while True:
            self._is_due.clear()
            began = time.monotonic()
            await self._ask()
            self._on_change()
            self._ask_for_quotas_if_due()
            # A node that is slow to answer should not spend all its time on us.
            await asyncio.sleep(max(_COALESCE_SECONDS, min(time.monotonic() - began, 2)))
            await self._is_due.wait()

    async def _ask(self) -> None:
        call = in_thread(partial(self._look, sorted(self.open_sweeps)))
        if not (await asyncio.wait([call], timeout=_SILENCE_SECONDS))[0]:
            self._mark_down(UNREACHABLE(f"{self.name}: it does not answer", _SILENCE_HINT))
            self._on_change()
        try:
            self.view, self.points = await call
        except OrcaError as error:
            self._mark_down(error)
            vars(self).pop("client", None)  # The remedy may be an edit of the config.
        else:
            self._seen_at = self.view.last_seen_at if self.view.error else time.time()

    def _look(self, sweeps: list[str]) -> tuple[NodeView, list[JobStatus]]:
        if self._seen_at is None:
            # A fleet remembers a dead node's jobs from earlier commands, but holds no channel.
            return Fleet([self.name]).status(finished_limit=FINISHED_ON_EACH_NODE).nodes[0], []
        reply = self.client.status(finished_limit=FINISHED_ON_EACH_NODE)
        view = NodeView(
            node=self.name, jobs=reply.jobs, machine=reply.machine, left_out=reply.left_out
        )
        globs = [f"{sweep}-*" for sweep in sweeps]
        return view, self.client.status(globs, include_gpus=False).jobs if globs else []

    def _mark_down(self, error: OrcaError) -> None:
        jobs = [_as_last_known(job) for job in self.view.jobs] if self.view else []
        self.view = NodeView(node=self.name, jobs=jobs, error=error, last_seen_at=self._seen_at)
        self.points = []

    def _ask_for_quotas_if_due(self) -> None:
        """Ask for the usage of one worker of each account: the one that was active last."""
        if not self.view or self.view.error or (self._quota_task and not self._quota_task.done()):
            return
        workers = [job for job in self.view.jobs if isinstance(job, WorkerStatus) and job.activity]
        workers.sort(key=lambda job: (job.activity == "working", job.activity_since or 0))
        latest = {(job.backend, job.provider): job.job_id for job in workers}
        # An agent hears of its quota only with its first answer, so look again soon for a new one.
        is_new = any((job.elapsed_seconds or 0) < _QUOTA_SECONDS for job in workers)
        pause = _NEW_WORKER_QUOTA_SECONDS if is_new else _QUOTA_SECONDS
        if latest and time.monotonic() >= self._quotas_asked_at + pause:
            self._quotas_asked_at = time.monotonic()
            self._quota_task = asyncio.create_task(self._ask_for_quotas(list(latest.values())))

    async def _ask_for_quotas(self, job_ids: list[str]) -> None:
        with suppress(OrcaError):  # The status says what is wrong with the node.
            used = await in_thread(lambda: self.client.usage(job_ids))
            # A new worker that has heard nothing yet leaves its account's last figures standing.
            known = {worker.backend: worker for worker in self.quotas}
            latest = (w if w.quota_windows else known.get(w.backend) for w in used.workers)
            self.quotas = list(filter(None, latest))
            self._on_change()


class Feed:
    """Follows a fleet. `on_change` is called after each answer, and `on_event` with each event.

    `error` says why the config could not be read.
    """

    def __init__(
        self, fleet: Fleet, on_change: Callable[[], None], on_event: Callable[[FleetEvent], None]
    ) -> None:
        self.nodes: dict[str, NodeFeed] = {}
        self.has_read_config = False
        self.error: OrcaError | None = None
        self._fleet = fleet
        self._on_change = on_change
        self._on_event = on_event
        self._close_events: Callable[[], None] = lambda: None
        self._without_events: set[str] = set()

    async def run(self) -> None:
        """Follow the fleet until this is cancelled."""
        try:
            await self._read_config()
            while True:
                # With no node yet, reading the config is all there is to do.
                await asyncio.sleep(POLL_SECONDS if self.nodes else 2)
                await self._read_config()
                for node in self.nodes.values():
                    # The event stream retries a dead node, and servers ban those who try too much.
                    is_down = node.view and node.view.status == "unreachable"
                    if not (is_down and node.name in self._without_events):
                        node.refresh()
        finally:
            self._close_events()
            for node in self.nodes.values():
                node.close()

    async def _read_config(self) -> None:
        before = self.has_read_config, str(self.error), list(self.nodes)
        try:
            names = await in_thread(self._fleet.nodes)
        except OrcaError as error:
            self.error = error
        else:
            self.error = None
            if names != list(self.nodes):
                self._follow(names)
        self.has_read_config = True
        if before != (True, str(self.error), list(self.nodes)):
            self._on_change()

    def _follow(self, names: list[str]) -> None:
        for name in self.nodes.keys() - names:
            self.nodes[name].close()
        self.nodes = {
            name: self.nodes.get(name) or NodeFeed(self._fleet, name, self._on_change)
            for name in names
        }
        self._close_events()
        if names:
            stream = Fleet(names).events("now", follow=True)
            self._close_events = stream.close
            in_thread(partial(self._pass_on, stream, asyncio.get_running_loop()))

    def _pass_on(self, events: Iterable[FleetEvent], loop: asyncio.AbstractEventLoop) -> None:
        for event in events:
            loop.call_soon_threadsafe(self._take, event)

    def _take(self, event: FleetEvent) -> None:
        if event.kind == "node_down":
            self._without_events.add(event.node)
        elif event.kind == "node_up":
            self._without_events.discard(event.node)
        if node := self.nodes.get(event.node):
            if event.session:
                node.refresh_twice()
            else:
                node.refresh()
            self._on_event(event)


def _as_last_known(job: JobStatus) -> JobStatus:
    """Return the job as `status` lists it when its node is out of reach."""
    if job.state not in ("queued", "running"):
        return job
    note = f"{job.state} when {job.node} was last heard from"
    known = structs.replace(job, state="unknown", note=note, seconds_left=None, queue=None)
    attention.assess(known)
    return known
