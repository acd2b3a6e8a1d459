"""Telling when a row of `status` has changed enough to be news, for the journal and for `wait`."""

import zlib

from msgspec import structs

from node_agent.protocol import attention
from node_agent.protocol.events import Kind
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.workers import WorkerStatus

_FAILURES = ("failed", "crashed", "failed_stage", "time_limit", "verify_failed")


def mark_of(row: JobStatus) -> str:
    """Sum up a row so that the result differs exactly when an event is due."""
    kind, problem = kind_of(row), attention.problem_of(row)
    if kind == "cleaned_up":
        return kind
    return " ".join([kind, problem.reason if problem else "-", occasion_of(row)])


def kind_of(row: JobStatus) -> Kind:
    worker = row if isinstance(row, WorkerStatus) else None
    if worker and worker.cleaned_up:
        return "cleaned_up"
    if row.dismissed:
        return "dismissed"
    problem, outcome = attention.problem_of(row), outcome_of(row)
    if problem and problem.reason not in attention.WARNINGS:
        return "failed" if problem.reason in _FAILURES else "needs_you"
    if outcome == "done":
        return "verified" if worker and worker.verified else "done"
    if outcome:
        return "stopped"
    if worker and worker.checking:
        return "checking"
    # Between two of its points, a sweep is `queued` again.
    return "started" if row.started_at or row.state != "queued" else "queued"


def occasion_of(row: JobStatus) -> str:
    """Return what tells this question, failure or finish from an earlier one of the same job."""
    if not isinstance(row, WorkerStatus):
        counts = row.sweep if row.finished_at else None
        # An entry keeps its id through its attempts, but a job has an id of its own.
        attempt = row.queue.attempt if row.queue and not row.started_at else None
        facts: object = (attempt, counts and structs.astuple(counts))
    elif kind_of(row) in ("started", "stopped"):
        facts = None
    elif outcome_of(row) in ("idle", "needs_input"):
        facts = row.activity_since
    elif row.reported == "blocked":
        facts = (row.report or {}).get("blocker")
    else:
        facts = row.tip_sha
    return f"{zlib.crc32(ascii(facts).encode()):08x}"
