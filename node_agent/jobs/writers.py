"""Finding the job, ours or remote-fleet's, whose log a session's name refers to."""

from collections.abc import Callable
from typing import NamedTuple

from node_agent.jobs import lookup, registry, state
from node_agent.jobs.compat import exports
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import State


class WriterState(NamedTuple):
    state: State
    exit_code: int | None
    may_write: bool


class LogWriter(NamedTuple):
    job_id: str
    log_path: str
    look: Callable[[], WriterState]


def writer_named(session: str, settings: NodeSettings, job_id: str | None = None) -> LogWriter:
    """Return the job with `job_id` if that is given. Otherwise the running one, or the newest."""
    found = lookup.require(job_id or session, settings)
    return _ours(found) if isinstance(found, registry.Job) else _theirs(found, settings)


def _ours(job: registry.Job) -> LogWriter:
    def look() -> WriterState:
        verdict = state.judge(job)
        return WriterState(
            verdict.state, verdict.exit_code, verdict.is_live and not verdict.abandoned
        )

    return LogWriter(job.id, job.record.log_path, look)


def _theirs(listed: exports.RemoteFleetRecord, settings: NodeSettings) -> LogWriter:
    def look() -> WriterState:
        status = ForeignJobs(settings).describe(listed)
        # remote-fleet's job may stay `unknown` for ever, so nobody should wait for its output.
        return WriterState(status.state, status.exit_code, status.state == "running")

    return LogWriter(listed.job_id, listed.log_path, look)
