"""Adding up what a worker has used, from its agent's own records."""

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.review import Tokens, WorkerUsage
from node_agent.system.store.text import printable
from node_agent.workers import record as worker_records
from node_agent.workers.review import sources


def of_worker(job: Job, node: str) -> WorkerUsage:
    """Return the worker's usage. What cannot be read goes in `note`, and spoils no other's."""
    usage = WorkerUsage(node=node, session=job.session, job_id=job.id)
    try:
        usage.backend = worker_records.require(job).backend
        found = sources.transcripts_of(sources.lineage(job))
        notes = [_add(usage, source) for source in found] or [sources.why_none(job)]
    except OrcaError as error:
        notes = [error.message]
    usage.note = "; ".join(filter(None, dict.fromkeys(notes))) or None
    return usage


def _add(total: WorkerUsage, source: sources.TranscriptFile) -> str | None:
    """Add one conversation to `total`, and return what the user should know about its figures."""
    try:
        used = source.history.usage(source.path, source.job)
    except OSError as error:
        return f"{source.path} cannot be read: {error.strerror}"
    total.tokens = (total.tokens or Tokens()) + used.tokens
    total.models = sorted({*total.models, *map(printable, used.models)})
    if used.cost_usd is not None:
        total.cost_usd = (total.cost_usd or 0) + used.cost_usd
    total.quota_windows = used.quota_windows or total.quota_windows
    return used.note
