"""Whose log a session's name means: one of our jobs, or one of remote-fleet's."""

from collections.abc import Callable
from typing import NamedTuple

from node_agent.jobs import exports, registry, state
from node_agent.jobs.foreign import ForeignJobs
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import NO_SUCH_SESSION, State


class Standing(NamedTuple):
    state: State
    exit_code: int | None
    may_write: bool


class LogWriter(NamedTuple):
    job_id: str
    log_path: str
    look: Callable[[], Standing]


def writer_named(session: str, settings: NodeSettings, job_id: str | None = None) -> LogWriter:
    """The job with `job_id`, if that is given. Otherwise the one that runs, or else the newest."""
    jobs = registry.named(session)
    found = [_ours(job) for job in jobs if job.id == (job_id or jobs[0].id)]
    if found and (job_id or found[0].look().may_write):
        return found[0]
    if job_id:
        listed = list(filter(None, [exports.read_listed(job_id)]))
    else:
        listed = ForeignJobs(settings).newest(session, 1, {job.id for job in jobs})
    found += (_theirs(one, settings) for one in listed)
    if not found:
        raise NO_SUCH_SESSION(f"no job is named {session}", "List them with: orca-ctl status")
    return max(found, key=lambda one: (one.look().may_write, registry.stamp_of(one.job_id)))


def _ours(job: registry.Job) -> LogWriter:
    def look() -> Standing:
        verdict = state.judge(job)
        return Standing(verdict.state, verdict.exit_code, verdict.is_live and not verdict.abandoned)

    return LogWriter(job.id, job.record.log_path, look)


def _theirs(listed: exports.Listed, settings: NodeSettings) -> LogWriter:
    def look() -> Standing:
        status = ForeignJobs(settings).describe(listed)
        # Theirs may stay unknown for ever, so nobody should wait on one that is.
        return Standing(status.state, status.exit_code, status.state == "running")

    return LogWriter(listed.job_id, listed.log_path, look)
