"""Finding the nodes that have some sessions, and what their globs stand for there."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from controller import config
from controller.client.jobs import JobClient
from controller.fleet.survey import FleetStatus, NodeView
from controller.jobs import matching
from controller.jobs.last_known import last_known_jobs
from controller.link.fan import Connect, Fan
from controller.state import ledger
from node_agent.protocol.errors import UNREACHABLE, USAGE, OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION, JobStatus
from node_agent.protocol.sessions import Matched, Scope, SessionFailure, check_sessions, is_glob
from node_agent.protocol.status import MAX_JOBS
from node_agent.protocol.workers import WorkerStatus

# Once every session is found, nodes that are not known to have one get this long to answer.
_STRAGGLER_SECONDS = 2


class Location(NamedTuple):
    """Where a job or worker is. `session` is the name, or the job id, to give that node."""

    node: str
    session: str


class Selection(NamedTuple):
    """Where some sessions are. `ended` are those that only a glob named, and that are over.

    A failure is a name or glob that was not found, or, if it has a `node`, a node on which the
    globs could not be matched.
    """

    found: list[Location]
    ended: set[Location]
    failures: list[SessionFailure]

    def by_node(self, without: Collection[Location] = ()) -> dict[str, list[str]]:
        sessions: dict[str, list[str]] = {}
        for location in self.found:
            if location not in without:
                sessions.setdefault(location.node, []).append(location.session)
        return sessions


def select(
    words: Sequence[str], scope: Scope, nodes: Sequence[str], connect: Connect[JobClient]
) -> Selection:
    """Find names, job ids and globs among `nodes`. If none is found, raise the first failure."""
    check_sessions(words)
    if not words:
        return Selection([], set(), [])
    nodes = nodes or [config.only_node(f"say which node has {words[0]}")]
    names = [word for word in words if not is_glob(word)]
    listed = _search(names, nodes, connect) if names and len(nodes) > 1 else None
    matches, failures = _match(list(filter(is_glob, words)), scope, nodes, connect)
    answered = list(matches)
    # Whether each location is worth stopping.
    found: dict[Location, bool] = {}
    for word in words:
        try:
            if not is_glob(word):
                found[Location(_choose(word, listed) if listed else nodes[0], word)] = True
                continue
            covered = [(n, one) for n in answered for one in matching.covered(word, matches[n])]
            if answered and not covered:
                raise matching.no_match(word, answered, scope)
            for node, one in covered:
                found.setdefault(Location(node, one.session), one.is_active)
        except OrcaError as error:
            failures.append(SessionFailure.of(word, None, error))
    if not found:
        raise failures[0].error()
    return Selection(list(found), {place for place in found if not found[place]}, failures)


def _match(
    globs: list[str], scope: Scope, nodes: Sequence[str], connect: Connect[JobClient]
) -> tuple[dict[str, list[Matched]], list[SessionFailure]]:
    """Return what the globs stand for on each node that answers, and the others' failures."""

    def ask(node: str) -> list[Matched]:
        with connect(node) as client:
            return matching.match(client._connection, globs, scope)

    if not globs:
        return {}, []
    replies = dict(iter(Fan(nodes, ask)))
    matches: dict[str, list[Matched]] = {}
    failures = []
    for node in nodes:
        if isinstance(reply := replies[node], OrcaError):
            failure = SessionFailure.of(" ".join(globs), node, reply)
            failure.message = f"sessions on {node} are left out: {reply.message}"
            failures.append(failure)
        else:
            matches[node] = reply
    # One machine may have two names. A worker belongs to the one under which it was spawned.
    owners = {entry.job_id: entry.node for entry in ledger.entries() if entry.node in matches}
    for node, found in matches.items():
        found[:] = [one for one in found if owners.setdefault(one.job_id, node) == node]
    return matches, failures


def _search(
    sessions: Sequence[str], names: Sequence[str], connect: Connect[JobClient]
) -> FleetStatus:
    def ask(name: str) -> list[JobStatus]:
        with connect(name) as client:
            limit = 1 if len(sessions) == 1 else MAX_JOBS
            return client.status(sessions, job_limit=limit, include_gpus=False).jobs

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
    what = f"{session!r} matches nothing" if is_glob(session) else f"no job is named {session}"
    return NO_SUCH_SESSION(f"{what} on {asked}", "List them: orca-ctl status")


def _is_in_use(job: JobStatus) -> bool:
    if isinstance(job, WorkerStatus):
        return not job.cleaned_up
    is_ours_and_unknown = job.state == "unknown" and job.tool == "orca-fleet"
    return job.state in ("queued", "running") or is_ours_and_unknown or bool(job.leftovers)
