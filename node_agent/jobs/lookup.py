"""The one answer to "which job does this name or job id mean?": ours, or remote-fleet's."""

from node_agent.jobs import registry, restore, state, undone
from node_agent.jobs.compat.exports import Listed
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import NO_SUCH_SESSION


def find(name: str, settings: NodeSettings) -> Job | Listed | None:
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


def require(name: str, settings: NodeSettings) -> Job | Listed:
    found = find(name, settings)
    if found is None:
        raise not_found(name, settings)
    return found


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


def not_found(name: str, settings: NodeSettings) -> OrcaError:
    if launch := undone.find(name):
        return NO_SUCH_SESSION(
            f"{name} never started on {settings.name}: {launch.note}",
            f"Start it again, or clear it with: orca-ctl status {name} --dismiss",
        )
    return NO_SUCH_SESSION(
        f"no job is named {name} on {settings.name}", "List them with: orca-ctl status"
    )
