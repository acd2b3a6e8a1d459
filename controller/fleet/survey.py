"""Gathers the status of many nodes. For a node that is down, it gives the last known jobs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, structs

from controller.client.jobs import JobClient
from controller.jobs.last_known import last_known_jobs
from controller.link.fan import Connect, Fan
from controller.state import last_seen
from node_agent.protocol import attention, overlaps
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.names import is_job_id
from node_agent.protocol.sessions import Patterns, Sessions, as_list, only_name
from node_agent.protocol.status import Machine
from node_agent.protocol.workers import WorkerStatus


class NodeView(Struct, kw_only=True):
    """One node's status. If it did not answer: the `error`, and its jobs at `last_seen_at`."""

    node: str
    jobs: list[JobStatus]
    machine: Machine | None = None
    more_jobs: bool = False
    left_out: dict[attention.Group, int] = {}
    error: OrcaError | None = None
    last_seen_at: float | None = None

    @property
    def status(self) -> str:
        if self.error is None:
            return "ok"
        return "unreachable" if self.error.exit_code == Exit.UNREACHABLE else "failed"


class FleetStatus:
    """The status of several nodes.

    `nodes` has each node's own answer, and `jobs` has every job once. If one machine is known by
    several names, `same_as` maps the later names to the first. If several sessions or a glob were
    asked for, `unmatched` has those that no node listed.
    """

    def __init__(self, views: Iterable[NodeView], asked_for: Sessions | None = None) -> None:
        self.nodes = list(views)
        self.jobs = _each_once(self.nodes)
        overlaps.mark(self.jobs)  # Each node has compared only its own workers.
        is_whole = not any(view.more_jobs for view in self.nodes)
        is_several = only_name(asked_for) is None
        self.unmatched = _unmatched(asked_for, self.jobs) if is_whole and is_several else []
        self.same_as: dict[str, str] = {}
        first_names: dict[str, str] = {}
        for view in self.nodes:
            if view.machine and first_names.setdefault(view.machine.host, view.node) != view.node:
                self.same_as[view.node] = first_names[view.machine.host]

    @property
    def error(self) -> OrcaError | None:
        """The first node's error, if no node answered at all."""
        has_answer = any(view.error is None for view in self.nodes)
        return None if has_answer or not self.nodes else self.nodes[0].error

    def exit_code(self) -> int:
        """Return the exit code of `error` if no node answered, 1 with `unmatched`, or else 0."""
        if self.error:
            return self.error.exit_code
        return Exit.REFUSED if self.unmatched else Exit.OK

    def counts(self) -> Counter[attention.Group]:
        """Count the jobs in each group, including those that a limit left out."""
        counts = Counter(map(attention.group_of, self.jobs))
        for view in self.nodes:
            if view.node not in self.same_as:
                counts.update(view.left_out)
        return counts

    def as_reply(self) -> dict[str, Any]:
        """Return the object that `orca-ctl status --json` prints, for `msgspec.json.encode`."""
        reply = {"nodes": [self._as_fields(view) for view in self.nodes], "jobs": self.jobs}
        return reply | ({"unmatched": self.unmatched} if self.unmatched else {})

    def _as_fields(self, view: NodeView) -> dict[str, Any]:
        fields: dict[str, Any] = {"node": view.node, "status": view.status}
        if view.error:
            from node_agent.system import failures

            return fields | {
                "error": failures.as_fields(view.error),
                "last_seen_at": view.last_seen_at,
            }
        assert view.machine is not None
        fields |= structs.asdict(view.machine)
        return fields | {
            "more_jobs": view.more_jobs,
            "left_out": view.left_out,
            "same_as": self.same_as.get(view.node),
        }


def survey(
    names: Sequence[str],
    session: Sessions | None,
    connect: Connect[JobClient],
    **options: Any,
) -> FleetStatus:
    """Ask all the named nodes at once. `options` are those of `Node.status`."""

    def ask(name: str) -> NodeView:
        try:
            with connect(name) as client:
                return look(client, session, **options)
        except OrcaError as error:
            return recall(name, error, session)

    if len(names) == 1:
        return FleetStatus([ask(names[0])], session)
    views = {
        name: recall(name, view, session) if isinstance(view, OrcaError) else view
        for name, view in Fan(names, ask)
    }
    return FleetStatus((views[name] for name in names), session)


def look(client: JobClient, session: Sessions | None, **options: Any) -> NodeView:
    """Ask one node for its status, and remember the answer in case the node goes down."""
    reply = client.status(session, **options)
    name = only_name(session)
    # The answer for a job id or for several sessions leaves out the other jobs of their names.
    if not session or (name and not is_job_id(name)):
        # The older scripts' workers have no job id, and the ledger remembers them.
        last_seen.note_jobs(client.name, [job for job in reply.jobs if job.job_id], name)
    return NodeView(
        node=client.name,
        jobs=reply.jobs,
        machine=reply.machine,
        more_jobs=reply.more_jobs,
        left_out=reply.left_out,
    )


def recall(node: str, error: OrcaError, session: Sessions | None) -> NodeView:
    """Describe a node that did not answer, from what is remembered of it."""
    patterns = Patterns(as_list(session) or ["*"])
    return NodeView(
        node=node,
        jobs=[
            job for job in last_known_jobs(node, None) if patterns.cover(job.session, job.job_id)
        ],
        error=error,
        last_seen_at=last_seen.read(node).seen_at or None,
    )


def _unmatched(sessions: Sessions | None, jobs: list[JobStatus]) -> list[str]:
    patterns = {word: Patterns([word]) for word in as_list(sessions)}
    return [
        word
        for word, pattern in patterns.items()
        if not any(pattern.cover(job.session, job.job_id) for job in jobs)
    ]


def _each_once(views: list[NodeView]) -> list[JobStatus]:
    """Merge the nodes' jobs, and keep the best report of any job that is listed twice.

    One machine may have two names, and machines that share a home all list remote-fleet's jobs.
    """
    best: dict[str, tuple[tuple[bool, ...], JobStatus]] = {}
    for view in views:
        for job in view.jobs:
            branch = job.remote_branch if isinstance(job, WorkerStatus) else None
            was_sent_here = (branch or "").startswith(f"node-{view.node}/")
            rank = (view.error is None, job.state != "unknown", was_sent_here)
            key = job.job_id or f"{view.node}/{job.session}"
            if key not in best or rank > best[key][0]:
                best[key] = rank, job
    return [job for _, job in best.values()]
