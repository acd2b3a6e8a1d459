"""The status of many nodes as one answer, in which a dead node hides nothing."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, structs

from controller.client.jobs import JobClient
from controller.fleet.fan import Connect, Fan
from controller.state import last_seen, ledger
from node_agent.protocol import attention
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.names import is_job_id
from node_agent.protocol.status import Machine
from node_agent.protocol.workers import WorkerStatus


class NodeView(Struct, kw_only=True):
    """One node's answer; or its `error`, and the jobs that it had at `last_seen_at`."""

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


class Survey:
    """`jobs` has each job once. `same_as` maps a machine's other names to its first."""

    def __init__(self, views: Iterable[NodeView]) -> None:
        self.views = list(views)
        self.jobs = _each_once(self.views)
        self.same_as: dict[str, str] = {}
        first_names: dict[str, str] = {}
        for view in self.views:
            if view.machine and first_names.setdefault(view.machine.host, view.node) != view.node:
                self.same_as[view.node] = first_names[view.machine.host]

    def counts(self) -> Counter[attention.Group]:
        """How many jobs each group has, including those that a limit left out."""
        counts = Counter(map(attention.group_of, self.jobs))
        for view in self.views:
            if view.node not in self.same_as:
                counts.update(view.left_out)
        return counts

    def as_reply(self) -> dict[str, Any]:
        return {"nodes": [self._as_fields(view) for view in self.views], "jobs": self.jobs}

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
    nodes: Sequence[str] | None = None,
    session: str | None = None,
    *,
    connect: Connect[JobClient] = JobClient,
    **options: Any,
) -> Survey:
    """Ask `nodes`, by default the whole fleet, at once. `options` are those of `Node.status`."""
    names = last_seen.fleet() if nodes is None else nodes

    def ask(name: str) -> NodeView:
        try:
            with connect(name) as client:
                return look(client, session, **options)
        except OrcaError as error:
            return recall(name, error, session)

    if len(names) == 1:
        return Survey([ask(names[0])])
    views = {
        name: recall(name, view, session) if isinstance(view, OrcaError) else view
        for name, view in Fan(names, ask)
    }
    return Survey(views[name] for name in names)


def look(client: JobClient, session: str | None, **options: Any) -> NodeView:
    """Ask one node, remember its answer, and settle the ledger by it."""
    reply = client.status(session, **options)
    # The answer for a job id says nothing about the other jobs of its name.
    if not (session and is_job_id(session)):
        # The older scripts' workers have no job id, and the ledger remembers them.
        last_seen.note_jobs(client.name, [job for job in reply.jobs if job.job_id], session)
    ledger.settle(client._connection)
    return NodeView(
        node=client.name,
        jobs=reply.jobs,
        machine=reply.machine,
        more_jobs=reply.more_jobs,
        left_out=reply.left_out,
    )


def recall(node: str, error: OrcaError, session: str | None) -> NodeView:
    """A node that gave no answer."""
    return NodeView(
        node=node,
        jobs=last_known_jobs(node, session),
        error=error,
        last_seen_at=last_seen.read(node).seen_at or None,
    )


def last_known_jobs(node: str, session: str | None) -> list[JobStatus]:
    """From the last status and the ledger. Whatever had not ended then is `unknown` now."""
    jobs = [job for job in last_seen.read(node).jobs if session in (None, job.session, job.job_id)]
    for job in jobs:
        if job.state == "running":
            job.state, job.seconds_left = "unknown", None
            job.note = f"running when {node} was last heard from"
            if isinstance(job, WorkerStatus):
                job.retry_at = None
    listed = {job.job_id for job in jobs}
    entries = [entry for entry in ledger.entries(node, session) if entry.job_id not in listed]
    jobs = [*map(_from_ledger, entries), *jobs]
    for job in jobs:
        attention.assess(job)
    return jobs


def _from_ledger(entry: ledger.Entry) -> WorkerStatus:
    return WorkerStatus(
        node=entry.node,
        session=entry.session,
        job_id=entry.job_id or "",
        state="unknown",
        note=f"its spawn is {entry.state} in the ledger",
        started_at=time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(entry.spawned_at_epoch)),
        backend=entry.worker_backend,
        branch=entry.branch,
        remote_branch=entry.remote_branch,
    )


def _each_once(views: list[NodeView]) -> list[JobStatus]:
    """One host may have two names, and hosts that share a home all list remote-fleet's jobs."""
    best: dict[str, tuple[tuple[bool, ...], JobStatus]] = {}
    for view in views:
        for job in view.jobs:
            branch = job.remote_branch if isinstance(job, WorkerStatus) else None
            was_sent_here = (branch or "").startswith(f"node-{view.node}/")
            merit = (view.error is None, job.state != "unknown", was_sent_here)
            key = job.job_id or f"{view.node}/{job.session}"
            if key not in best or merit > best[key][0]:
                best[key] = merit, job
    return [job for _, job in best.values()]
