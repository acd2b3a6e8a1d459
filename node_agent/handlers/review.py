"""Reading a worker's work: its diff, its transcript and what it has used."""

from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.review import (
    Diff,
    NodeUsage,
    ReadDiff,
    ReadTranscript,
    ReadUsage,
    Transcript,
)
from node_agent.protocol.sessions import SessionFailure
from node_agent.system.context import Context
from node_agent.workers import record as worker_records
from node_agent.workers.agents.key_mask import KeyMask
from node_agent.workers.results import work
from node_agent.workers.review import diff as diffs
from node_agent.workers.review import sources
from node_agent.workers.review import transcript as transcripts
from node_agent.workers.review import usage as usages


def diff(request: ReadDiff, context: Context) -> Diff:
    from node_agent.protocol.outcomes import outcome_before_checks
    from node_agent.workers import status

    job, record = work.find_worker(request.session)
    # First, so that the diff of a finished worker is its last.
    at_work = outcome_before_checks(status.of(job)) is None
    mask = KeyMask.for_jobs(sources.lineage(job), context.settings)
    found = diffs.read(record.worktree, request, mask.hide)
    found.at_work = at_work
    return found


def transcript(request: ReadTranscript, context: Context) -> Transcript:
    job, _ = work.find_worker(request.session)
    return transcripts.read(job, request, context.settings)


def usage(request: ReadUsage, context: Context) -> NodeUsage:
    node, named, failures = context.settings.name, {}, []
    for session in request.sessions:
        try:
            job, _ = work.find_worker(session)
            named[job.id] = job
        except OrcaError as error:
            from node_agent.handlers.queue_hints import explain_missing_job

            in_queue = explain_missing_job(session) if error.code == "NO_SUCH_SESSION" else None
            failures.append(SessionFailure.of(session, node, in_queue or error))
    jobs = list(named.values()) if request.sessions else _latest_workers()
    return NodeUsage([usages.of_worker(job, node) for job in jobs], failures)


def _latest_workers() -> list[Job]:
    """Return the latest worker of each name that is not archived, in order of name."""
    oldest_first = reversed(registry.current())
    latest = {job.session: job for job in oldest_first if job.has(worker_records.FILE)}
    return [latest[session] for session in sorted(latest)]
