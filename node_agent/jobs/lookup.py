"""The one answer to "which job does this name or job id mean?": ours, or remote-fleet's."""

from node_agent.jobs import records, registry, restore, state, undone
from node_agent.jobs.compat.exports import RemoteFleetRecord
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.jobs.undone import UndoneLaunch
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import NO_SUCH_SESSION
from node_agent.protocol.names import session_in
from node_agent.protocol.sessions import Patterns


def find(name: str, settings: NodeSettings) -> Job | RemoteFleetRecord | None:
    """Return the live job of that name, ours before remote-fleet's, or else the newest."""
    jobs = named(name)
    ours = jobs[0] if jobs else None
    if ours and state.judge(ours).is_live:
        return ours
    foreign = ForeignJobs(settings)
    theirs = foreign.newest(name, 1, {job.id for job in jobs})
    for listed in theirs:
        if foreign.describe(listed).state == "running":
            return listed
    if ours and theirs and registry.stamp_of(theirs[0].job_id) > registry.stamp_of(ours.id):
        return theirs[0]
    return ours or next(iter(theirs), None)


def require(name: str, settings: NodeSettings) -> Job | RemoteFleetRecord:
    found = find(name, settings)
    if found is None:
        raise not_found(name, settings)
    return found


def require_job_or_undone(
    name: str, settings: NodeSettings
) -> Job | RemoteFleetRecord | UndoneLaunch:
    """Like `require`, but return an undone launch of that name if it is newer than any job."""
    job, launch = find(name, settings), undone.find(name)
    job_id = job.id if isinstance(job, Job) else job and job.job_id
    if launch and (not job_id or registry.stamp_of(job_id) < registry.stamp_of(launch.job_id)):
        return launch
    if job is None:
        raise not_found(name, settings)
    return job


def require_ours(name: str, settings: NodeSettings) -> Job:
    """Return our own job of that name, for what only ours have, such as a terminal or an agent."""
    jobs = named(name)
    if not jobs:
        raise not_found(name, settings)
    return jobs[0]


def named(name: str) -> list[Job]:
    """Like `registry.named`, but it also finds a running job whose records were deleted."""
    jobs = registry.named(name)
    return registry.named(name) if not jobs and restore.lost_jobs() else jobs


def matching(patterns: Patterns) -> list[Job]:
    """List our jobs that `patterns` cover. Those of one name are in the order of `named`."""
    found = sorted(registry.current(), key=lambda job: job.has(records.EXIT))
    with_ids = set(map(session_in, patterns.names))
    for session in registry.archived_sessions():
        if session in with_ids or patterns.cover(session):
            found += registry.archived(session)
    return [job for job in found if patterns.cover(job.session, job.id)]


def not_found(name: str, settings: NodeSettings | None = None) -> OrcaError:
    """Build the error for a name that no job has. With `settings`, it names the node."""
    where = f" on {settings.name}" if settings else ""
    if launch := undone.find(name):
        return NO_SUCH_SESSION(
            f"{name} never started{where}: {launch.note}",
            f"Start it again, or clear it with: orca-ctl status {name} --dismiss",
        )
    hint = "List them with: orca-ctl status"
    return NO_SUCH_SESSION(f"no job is named {name}{where}", hint, session=name)
