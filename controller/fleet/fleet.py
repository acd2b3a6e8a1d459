"""The public client for many nodes.

Short commands load this module, so each method imports only what it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from controller import config
from controller.client.opener import Opener
from node_agent.protocol.errors import USAGE

if TYPE_CHECKING:
    from controller.client.node import Node
    from controller.client.review import Usage
    from controller.fleet.locate import Location
    from controller.fleet.placement import Placed
    from controller.fleet.survey import FleetStatus
    from node_agent.protocol.dispatch import Spawned
    from node_agent.protocol.jobs import Launched
    from node_agent.protocol.landing import Landing, Landings
    from node_agent.protocol.wait import Waited, WaitResult


class Fleet:
    """Several nodes, used as one: it chooses where work runs, finds it again and waits for it.

    `nodes` limits it to those names. `notify` is given each line of progress and each warning.
    It keeps no connection open between calls, so it needs no closing, and threads may share it.
    """

    def __init__(
        self,
        nodes: Sequence[str] | None = None,
        *,
        notify: Callable[[str], None] | None = None,
        _opener: Opener | None = None,
    ) -> None:
        names = [nodes] if isinstance(nodes, str) else nodes
        self._named = None if names is None else list(dict.fromkeys(names))
        if self._named == []:
            raise USAGE("a fleet needs at least one node", "Leave `nodes` out to use them all.")
        self._opener = _opener or Opener(notify)

    def __repr__(self) -> str:
        return f"Fleet({self._named or ''})"

    def nodes(self) -> list[str]:
        """Return the nodes' names: by default those configured, then any that were given work."""
        from controller.state import last_seen

        return list(self._named or last_seen.fleet())

    def node(self, name: str) -> Node:
        """Return a client of one node, for everything else that can be done there."""
        from controller.client.node import Node

        return self._opener.open(Node, name)

    def locate(self, *sessions: str) -> list[Location]:
        """Return the (node, session) of each session name or job id, in order and without repeats.

        A job that is still in use wins over ended ones of the same name. A name that is in use on
        two nodes is an error, and so is one that no node has. A fleet of one node is not asked.
        """
        from controller.client.jobs import JobClient
        from controller.fleet.locate import locate

        return locate(sessions, self.nodes(), partial(self._opener.open, JobClient))

    def launch(
        self,
        session: str,
        command: str | Sequence[str],
        *,
        node: str | None = "auto",
        queue_seconds: float = 0,
        **options: Any,
    ) -> Placed[Launched]:
        """Start a job on `node`. `options` are those of `Node.launch`.

        "auto" picks the node with the most free GPUs, then the lowest load. None means the only
        node. If no node has room, it retries for up to `queue_seconds`.
        """
        from controller.client.jobs import JobClient
        from controller.fleet.placement import jobs

        return jobs.launch(
            self._only_node() if node is None else node,
            session,
            command,
            among=self._named,
            queue_seconds=queue_seconds,
            connect=partial(self._opener.open, JobClient),
            notify=self._opener.notify,
            **options,
        )

    def spawn(
        self,
        session: str,
        prompt: str = "",
        *,
        node: str | None = "auto",
        queue_seconds: float = 0,
        fallback_local: bool = False,
        **options: Any,
    ) -> Placed[Spawned]:
        """Start a worker on `node`. `options` are those of `Node.spawn`.

        "auto" picks the node, and the provider if none is named, by free leases, quota and load.
        None means `defaults.node`, or the only node. If no node has room, it retries for up to
        `queue_seconds`. `fallback_local` uses this machine if the node is unreachable. With
        `resume=True`, the node, branch, backend and repository are by default the worker's own.
        """
        from controller import repository
        from controller.client.placement import PlacementClient
        from controller.fleet.placement import workers
        from controller.state import ledger
        from controller.workers.spawn_defaults import node_and_backend

        if options.get("resume") and (before := ledger.find(session)):
            node = node or before.node
            options["backend"] = options.get("backend") or before.worker_backend
            options["local_project"] = options.get("local_project") or before.project
        project = repository.require(options.get("local_project"))
        node, options["backend"] = node_and_backend(
            node, options.get("backend"), project, self._named
        )
        return workers.spawn(
            node,
            session,
            prompt=prompt,
            among=self._named,
            queue_seconds=queue_seconds,
            fallback_local=fallback_local,
            connect=partial(self._opener.open, PlacementClient),
            notify=self._opener.notify,
            **options,
        )

    def status(self, session: str | None = None, **options: Any) -> FleetStatus:
        """Ask every node at once. `options` are those of `Node.status`.

        A node that does not answer raises nothing: it has an `error`, and its last known jobs.
        """
        from controller.client.jobs import JobClient
        from controller.fleet.survey import survey

        return survey(self.nodes(), session, partial(self._opener.open, JobClient), **options)

    def watch(
        self,
        session: str | None = None,
        *,
        interval_seconds: float = 2,
        yield_seconds: float | None = None,
        **options: Any,
    ) -> Generator[FleetStatus, None, None]:
        """Yield the `status` again and again, until the generator is closed.

        Each node is asked every `interval_seconds` over a connection that stays open, and is left
        out until its first answer. `yield_seconds` sets another pace for yielding.
        """
        from controller.fleet.watching import Watcher

        watcher = Watcher(self.nodes(), session, interval_seconds, options)
        return watcher.statuses(yield_seconds or interval_seconds)

    def wait(
        self,
        sessions: str | Sequence[str],
        *,
        any_one: bool = False,
        until: Literal["done", "idle"] = "done",
        timeout_seconds: float | None = None,
        on_change: Callable[[Waited], None] | None = None,
    ) -> WaitResult:
        """Wait as `Node.wait` does, for sessions on any nodes. `on_change` sees each new state."""
        from controller.jobs import waiting

        return waiting.wait(
            [sessions] if isinstance(sessions, str) else sessions,
            locate=lambda names: self.locate(*names),
            connect=self._opener.connection,
            any_one=any_one,
            until=until,
            timeout_seconds=timeout_seconds,
            on_change=on_change,
        )

    def land(
        self,
        sessions: str | Sequence[str],
        *,
        on_each: Callable[[Landing], None] | None = None,
        **options: Any,
    ) -> Landings:
        """Land workers on any nodes, oldest first. `options` are those of `Node.land`.

        `on_each` sees each worker's result as soon as it is known.
        """
        from controller.client.landing import LandingClient, land_oldest_first
        from node_agent.protocol.landing import LandOptions

        found = self.locate(*([sessions] if isinstance(sessions, str) else sessions))
        with ExitStack() as opened:
            clients = {
                node: opened.enter_context(self._opener.open(LandingClient, node))
                for node in {location.node for location in found}
            }
            workers = [(clients[location.node], location.session) for location in found]
            return land_oldest_first(workers, LandOptions(**options), on_each)

    def usage(self, sessions: str | Sequence[str] = ()) -> Usage:
        """Return the tokens, cost and quota windows of these workers, or of all on every node."""
        from controller.client.review import ReviewClient
        from controller.fleet import usage

        names = [sessions] if isinstance(sessions, str) else sessions
        by_node: dict[str, list[str]] = {} if names else {node: [] for node in self.nodes()}
        for node, session in self.locate(*names):
            by_node.setdefault(node, []).append(session)
        return usage.gather(by_node, partial(self._opener.open, ReviewClient))

    def _only_node(self) -> str:
        if self._named is None:
            return config.only_node()
        if len(self._named) > 1:
            raise USAGE(f"say which node: {', '.join(self._named)}", 'Name one, or use "auto".')
        return self._named[0]
