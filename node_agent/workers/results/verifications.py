"""The stored result of running a worker's verify commands, one file for each commit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from node_agent.jobs.registry import Job
from node_agent.system.store import durable

if TYPE_CHECKING:
    from node_agent.protocol.delivery import Verified


class VerificationRecord(durable.Record, kw_only=True):
    commit: str
    passed: bool
    finished_at: float
    # The first command that failed, and how.
    failure: str | None = None


def _file_name(commit: str) -> str:
    """Return the record's path within the job's directory."""
    return f"verified/{commit}.json"


def read(job: Job, commit: str) -> VerificationRecord | None:
    """Return None if the commit has not been verified, or if its record is damaged."""
    return job.try_read(_file_name(commit), VerificationRecord)


def store(job: Job, verified: Verified) -> None:
    record = VerificationRecord(
        commit=verified.commit,
        passed=verified.passed,
        finished_at=verified.finished_at,
        failure=verified.failure,
    )
    durable.write_json(job.path(_file_name(verified.commit)), record)
