"""Finding the node that has a session."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from controller import config
from controller.client.jobs import JobClient
from controller.fleet.survey import FleetStatus, NodeView
from controller.jobs.last_known import last_known_jobs
from controller.link.fan import Connect, Fan
from node_agent.protocol.errors import UNREACHABLE, USAGE, OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION, JobStatus, check_session
from node_agent.protocol.workers import WorkerStatus

# Once every session is found, nodes that are not known to have one get this long to answer.
_STRAGGLER_SECONDS = 2


class Location(NamedTuple):
    """Where a job or worker is. `session` is the name, or the job id, to give that node."""

    node: str
    session: str


def locate(
    sessions: Sequence[str], nodes: Sequence[str], connect: Connect[JobClient]
) -> list[Location]:
    """Find each session among `nodes`. With only one node, nothing is asked."""
    sessions = list(dict.fromkeys(sessions))
    for session in sessions:
        check_session(session, new=False)
    if not sessions:
        return []
    if len(nodes) <= 1:
        only = nodes[0] if nodes else config.only_node(f"say which node has {sessions[0]}")
        return [Location(only, session) for session in sessions]
    found = _search(sessions, nodes, connect)
    return [Location(_choose(session, found), session) for session in sessions]


def _search(
    sessions: Sequence[str], names: Sequence[str], connect: Connect[JobClient]
) -> FleetStatus:
    def ask(name: str) -> list[JobStatus]:
        with connect(name) as client:
            replies = (client.status(s, job_limit=1, include_gpus=False) for s in sessions)
            return [job for reply in replies for job in reply.jobs]

    recalled = {
        name: [job for job in last_known_jobs(name, None) if _names([job]) & set(sessions)]
        for name in names
    }
    fan, views = Fan(names, ask), []
    missing, deadline = set(sessions), None
    while ended := fan.next(deadline and deadline - time.monotonic()):
        name, jobs = ended
        if isinstance(jobs, OrcaError):
            views.append(NodeView(node=name, jobs=recalled[name], error=jobs))
        else:
            # A worker that only the ledger still has must be found, so that it can be cleaned up.
            gone = [
                job for job in recalled[name] if _is_in_use(job) and isinstance(job, WorkerStatus)
            ]
            listed = {job.session for job in jobs}
            views.append(
                NodeView(node=name, jobs=jobs + [j for j in gone if j.session not in listed])
            )
        missing -= _names(views[-1].jobs)
        if not (deadline or missing or any(recalled[other] for other in fan.pending)):
            deadline = time.monotonic() + _STRAGGLER_SECONDS
    return FleetStatus(sorted(views, key=lambda view: names.index(view.node)))


def _names(jobs: list[JobStatus]) -> set[str]:
    """Return the names and ids of these jobs."""
    return {name for job in jobs for name in (job.session, job.job_id)}


def _choose(session: str, found: FleetStatus) -> str:
    """Return the session's node. A job that is still in use wins over ended ones of its name."""
    jobs = [job for job in found.jobs if session in _names([job])]
    nodes = list(dict.fromkeys(job.node for job in list(filter(_is_in_use, jobs)) or jobs))
    if len(nodes) == 1:
        return nodes[0]
    if nodes:
        raise USAGE(f"{session} is on {' and on '.join(nodes)}", f"Say which: -n {nodes[0]}")
    raise not_found(session, found)


def not_found(session: str, found: FleetStatus) -> OrcaError:
    if silent := [view.error.message for view in found.nodes if view.error]:
        return UNREACHABLE(
            f"no node that answered has {session}; {'; '.join(silent)}",
            "Try again when they answer, or see: orca-ctl doctor",
        )
    asked = ", ".join(view.node for view in found.nodes) or "any node"
    return NO_SUCH_SESSION(f"no job is named {session} on {asked}", "List them: orca-ctl status")


def _is_in_use(job: JobStatus) -> bool:
    if isinstance(job, WorkerStatus):
        return not job.cleaned_up
    is_ours_and_unknown = job.state == "unknown" and job.tool == "orca-fleet"
    return job.state in ("queued", "running") or is_ours_and_unknown or bool(job.leftovers)
