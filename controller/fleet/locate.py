"""Finding the node that has a session."""

import time
from collections.abc import Sequence

from controller import config
from controller.client.jobs import JobClient
from controller.fleet import survey
from controller.fleet.fan import Connect, Fan
from controller.fleet.survey import NodeView, Survey
from controller.state import last_seen
from node_agent.protocol.errors import UNREACHABLE, USAGE, OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION, JobStatus, check_session
from node_agent.protocol.workers import WorkerStatus

# Once the session is found, a node that is not known to have it is given only so much longer.
_STRAGGLER_SECONDS = 2


def node_of(session: str) -> str:
    return nodes_of([session])[session]


def nodes_of(
    sessions: Sequence[str],
    among: Sequence[str] | None = None,
    connect: Connect[JobClient] = JobClient,
) -> dict[str, str]:
    """Each session's node. A name that has ended on some nodes and lives on one means that one."""
    for session in sessions:
        check_session(session, new=False)
    names = last_seen.fleet() if among is None else among
    if len(names) <= 1:
        only = names[0] if names else config.only_node(f"say which node has {sessions[0]}")
        return dict.fromkeys(sessions, only)
    found = _search(sessions, names, connect)
    return {session: _choose(session, found) for session in sessions}


def _search(sessions: Sequence[str], names: Sequence[str], connect: Connect[JobClient]) -> Survey:
    def ask(name: str) -> list[JobStatus]:
        with connect(name) as client:
            replies = (client.status(s, job_limit=1, include_gpus=False) for s in sessions)
            return [job for reply in replies for job in reply.jobs]

    recalled = {
        name: [job for job in survey.last_known_jobs(name, None) if _names([job]) & set(sessions)]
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
    return Survey(sorted(views, key=lambda view: names.index(view.node)))


def _names(jobs: list[JobStatus]) -> set[str]:
    """Every name by which these jobs can be asked for."""
    return {name for job in jobs for name in (job.session, job.job_id)}


def _choose(session: str, found: Survey) -> str:
    jobs = [job for job in found.jobs if session in _names([job])]
    nodes = list(dict.fromkeys(job.node for job in list(filter(_is_in_use, jobs)) or jobs))
    if len(nodes) == 1:
        return nodes[0]
    if nodes:
        raise USAGE(f"{session} is on {' and on '.join(nodes)}", f"Say which: -n {nodes[0]}")
    raise not_found(session, found)


def not_found(session: str, found: Survey) -> OrcaError:
    if silent := [view.error.message for view in found.views if view.error]:
        return UNREACHABLE(
            f"no node that answered has {session}; {'; '.join(silent)}",
            "Try again when they answer, or see: orca-ctl doctor",
        )
    asked = ", ".join(view.node for view in found.views) or "any node"
    return NO_SUCH_SESSION(f"no job is named {session} on {asked}", "List them: orca-ctl status")


def _is_in_use(job: JobStatus) -> bool:
    if isinstance(job, WorkerStatus):
        return not job.cleaned_up
    is_ours_and_unknown = job.state == "unknown" and job.tool == "orca-fleet"
    return job.state == "running" or is_ours_and_unknown or bool(job.leftovers)
