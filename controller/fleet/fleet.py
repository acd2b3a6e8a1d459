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
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS
from node_agent.protocol.sessions import Scope, Sessions, as_list, check_sessions

if TYPE_CHECKING:
    from controller.client.node import Node
    from controller.client.review import Usage
    from controller.fleet.events import EventStream
    from controller.fleet.locate import Location, Selection
    from controller.fleet.placement import Placed
    from controller.fleet.results import Results
    from controller.fleet.survey import FleetStatus
    from controller.workers.collect import Collected
    from node_agent.protocol.delivery import Cleanup
    from node_agent.protocol.dispatch import Spawned
    from node_agent.protocol.jobs import Launched, Stopped
    from node_agent.protocol.landing import Landing, Landings
    from node_agent.protocol.metrics import Scores
    from node_agent.protocol.retry import Retried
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

    def forget(self, node: str) -> None:
        """Stop asking a node that was given work, but is not configured."""
        from controller.state import last_seen

        config.entry(node)
        last_seen.forget(node)
        if node in last_seen.fleet():
            raise USAGE(
                f"{node} is still configured, or has workers in the ledger",
                "Remove it from remote_nodes in the config, and clean its workers up.",
            )

    def adopt_ledger(self, local_project: str | None = None) -> None:
        """Include the workers that the older dispatch scripts started from a repository.

        It defaults to the current directory's, if there is one. A spawn does this by itself.
        """
        from controller.state import ledger

        if local_project is None:
            ledger.enrol_current()
        else:
            from controller import repository

            ledger.enrol(repository.require(local_project).common_dir)

    def locate(self, *sessions: str) -> list[Location]:
        """Return the (node, session) of each name, job id or glob, in order and without repeats.

        A job that is still in use wins over ended ones of the same name. A name that is in use on
        two nodes is an error, and so is one that no node has. A fleet of one node is asked only
        about globs, which match what runs, waits, awaits cleanup or ended in the last 7 days.
        """
        selection = self._select(sessions, "recent")
        if selection.failures:
            raise selection.failures[0].error()
        return selection.found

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
        from controller.workers.spawn_defaults import first_backend, node_and_backend

        if options.get("resume") and (before := ledger.find(session)):
            node = node or before.node
            options["backend"] = options.get("backend") or before.worker_backend
            options["local_project"] = options.get("local_project") or before.project
        project = repository.require(options.get("local_project"))
        backend = first_backend(options.get("backend"), options.get("each"))
        node, options["backend"] = node_and_backend(node, backend, project, self._named)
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

    def status(self, session: Sessions | None = None, **options: Any) -> FleetStatus:
        """Ask every node at once. `options` are those of `Node.status`.

        A node that does not answer has an `error`, and its last known jobs. That raises nothing,
        unless the node has a job that `dismiss` should have marked.
        """
        from controller.client.jobs import JobClient
        from controller.fleet.survey import survey

        check_sessions(as_list(session))
        found = survey(self.nodes(), session, partial(self._opener.open, JobClient), **options)
        for view in found.nodes if options.get("dismiss") else []:
            if view.error and (view.jobs or view.status == "failed"):
                raise view.error
        return found

    def watch(
        self,
        session: Sessions | None = None,
        *,
        interval_seconds: float = 2,
        yield_seconds: float | None = None,
        **options: Any,
    ) -> Generator[FleetStatus, None, None]:
        """Yield the `status` again and again, until the generator is closed.

        Each node is asked every `interval_seconds` over a connection that stays open, and is left
        out until its first answer. `yield_seconds` sets another pace for yielding.
        """
        from controller.fleet.watching import StatusPoller

        check_sessions(as_list(session))
        watcher = StatusPoller(self.nodes(), session, interval_seconds, options)
        return watcher.statuses(yield_seconds or interval_seconds)

    def events(self, since: str | None = None, *, follow: bool = False) -> EventStream:
        """Return the events after the cursor `since`: by default all that the nodes have kept.

        `since="now"` skips the past. With `follow`, the stream goes on until it is closed, and
        gives `node_up` or `node_down` for each node at first and whenever that changes. Every
        change that a `status` asked for after `node_up` does not show comes as an event.
        """
        from controller.fleet.events import EventStream

        return EventStream(self.nodes(), since, follow, self._opener.connection)

    def wait(
        self,
        sessions: str | Sequence[str] = (),
        *,
        any_one: bool = False,
        until: Literal["done", "idle"] = "done",
        timeout_seconds: float | None = None,
        on_change: Callable[[Waited], None] | None = None,
    ) -> WaitResult:
        """Wait as `Node.wait` does, for sessions on any nodes. `on_change` sees each new state.

        A node on which a glob could not be matched is not waited for, and is in `failed_nodes`.
        With `any_one` and no sessions, it returns the next thing on any node that finishes or needs
        you, and nothing that it has returned before.
        """
        if any_one and not as_list(sessions):
            from controller.fleet import next_need

            return next_need.wait(self.nodes(), self._opener, until, timeout_seconds, on_change)
        from controller.jobs import waiting

        failed_nodes: dict[str, str] = {}

        def locate(words: Sequence[str]) -> list[Location]:
            selection = self._select(words, "recent")
            for failure in selection.failures:
                if failure.node is None:  # Nobody wants to learn of a typo hours later.
                    raise failure.error()
                failed_nodes[failure.node] = failure.message
                if self._opener.notify:
                    self._opener.notify(f"warning: {failure.message}")
            return selection.found

        result = waiting.wait(
            as_list(sessions),
            locate=locate,
            connect=self._opener.connection,
            any_one=any_one,
            until=until,
            timeout_seconds=timeout_seconds,
            on_change=on_change,
        )
        result.failed_nodes = failed_nodes
        return result

    def stop(
        self,
        sessions: Sessions,
        *,
        grace_seconds: float = DEFAULT_GRACE_SECONDS,
        signal: str = "TERM",
    ) -> Results[Stopped]:
        """Stop sessions on any nodes, side by side. A glob passes over those that have ended."""
        from controller.client.jobs import JobClient
        from controller.fleet import results
        from node_agent.protocol.jobs import signal_name

        name = signal_name(signal)
        connect = partial(self._opener.open, JobClient)
        return results.stop(self._select(sessions, "recent"), connect, grace_seconds, name)

    def retry(self, sessions: Sessions, **options: Any) -> Results[Retried]:
        """Do `Node.retry` on any nodes. A glob matches only jobs that failed or were stopped."""
        from controller.client.jobs import JobClient
        from controller.fleet import results

        return results.one_by_one(
            self._select(sessions, "unsuccessful"),
            partial(self._opener.open, JobClient),
            lambda client, session: client.retry(session, **options),
        )

    def collect(
        self,
        sessions: Sessions,
        *,
        on_each: Callable[[Collected], None] | None = None,
        **options: Any,
    ) -> Results[Collected]:
        """Collect workers on any nodes. `options` are those of `Node.collect`.

        A worker whose verify commands fail is in both `sessions` and `failures`.
        """
        from controller.client.delivery import DeliveryClient
        from controller.fleet import results

        done = results.one_by_one(
            self._select(sessions, "open_workers"),
            partial(self._opener.open, DeliveryClient),
            lambda client, session: client.collect(session, **options),
            on_each,
        )
        done.failures += results.unverified(done.sessions)
        return done

    def cleanup(
        self,
        sessions: Sessions,
        *,
        on_each: Callable[[Cleanup], None] | None = None,
        **options: Any,
    ) -> Results[Cleanup]:
        """Clean up workers on any nodes. `options` are those of `Node.cleanup`."""
        from controller.client.delivery import DeliveryClient
        from controller.fleet import results

        return results.one_by_one(
            self._select(sessions, "open_workers"),
            partial(self._opener.open, DeliveryClient),
            lambda client, session: client.cleanup(session, **options),
            on_each,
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
        from node_agent.protocol.landing import Landing, LandingProblem, LandOptions

        selection = self._select(sessions, "open_workers")
        found = selection.found
        with ExitStack() as opened:
            clients = {
                node: opened.enter_context(self._opener.open(LandingClient, node))
                for node in {location.node for location in found}
            }
            workers = [(clients[location.node], location.session) for location in found]
            done = land_oldest_first(workers, LandOptions(**options), on_each)
        for failure in selection.failures:
            problem = LandingProblem(failure.code, failure.message, failure.hint)
            done.workers.append(
                Landing(session=failure.session, node=failure.node, problem=problem)
            )
            if on_each:
                on_each(done.workers[-1])
        return done

    def metric(self, sessions: Sessions, name: str, *, history: int = 0) -> Scores:
        """Do `Node.metric` on every node, and sort all the scores together, lowest first."""
        from controller.client.jobs import JobClient
        from controller.fleet import metrics

        connect = partial(self._opener.open, JobClient)
        return metrics.gather(as_list(sessions), name, history, self.nodes(), connect)

    def usage(self, sessions: str | Sequence[str] = ()) -> Usage:
        """Return the tokens, cost and quota windows of these workers, or of all on every node."""
        from controller.client.review import ReviewClient
        from controller.fleet import usage

        selection = self._select(sessions, "workers")
        by_node = selection.by_node() if sessions else {node: [] for node in self.nodes()}
        used = usage.gather(by_node, partial(self._opener.open, ReviewClient))
        used.failures += selection.failures
        return used

    def _select(self, sessions: Sessions, scope: Scope) -> Selection:
        from controller.client.jobs import JobClient
        from controller.fleet.locate import select

        return select(as_list(sessions), scope, self.nodes(), partial(self._opener.open, JobClient))

    def _only_node(self) -> str:
        if self._named is None:
            return config.only_node()
        if len(self._named) > 1:
            raise USAGE(f"say which node: {', '.join(self._named)}", 'Name one, or use "auto".')
        return self._named[0]
