"""The stored result of running a worker's verify commands, one file for each commit."""

from __future__ import annotations

import time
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
    # The end of that command's output. None if there was no failure, or no command could be run.
    output: str | None = None


def _file_name(commit: str) -> str:
    """Return the record's path within the job's directory."""
    return f"verified/{commit}.json"


def read(job: Job, commit: str) -> VerificationRecord | None:
    """Return None if the commit has not been verified, or if its record is damaged."""
    return job.try_read(_file_name(commit), VerificationRecord)


def store(job: Job, verified: Verified, output: str | None) -> None:
    record = VerificationRecord(
        commit=verified.commit,
        passed=verified.passed,
        finished_at=verified.finished_at,
        failure=verified.failure,
        output=output,
    )
    write(job, record)


def store_error(job: Job, commit: str, reason: str) -> None:
    """Record that the commands could not be run, which is a failure too."""
    failure = f"the commands could not be run: {reason}"
    now = time.time()
    write(job, VerificationRecord(commit=commit, passed=False, finished_at=now, failure=failure))


def write(job: Job, record: VerificationRecord) -> None:
    durable.write_json(job.path(_file_name(record.commit)), record)
