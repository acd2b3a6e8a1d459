"""Whose log a session's name means: one of our jobs, or one of remote-fleet's."""

from collections.abc import Callable
from typing import NamedTuple

from node_agent.jobs import lookup, registry, state
from node_agent.jobs.compat import exports
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import State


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
    found = lookup.require(job_id or session, settings)
    return _ours(found) if isinstance(found, registry.Job) else _theirs(found, settings)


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
