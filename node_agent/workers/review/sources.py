"""Finding a worker's transcripts, through each time that it was resumed."""

from msgspec import Struct

from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.workers import record as worker_records
from node_agent.workers.agents import backends, state
from node_agent.workers.agents.history import progress
from node_agent.workers.agents.history.format import HistoryFormat
from node_agent.workers.agents.plan import PLAN_FILE, read_plan


class TranscriptFile(Struct):
    path: str
    history: HistoryFormat
    # The latest job whose agent wrote to it.
    job: Job


def lineage(job: Job) -> list[Job]:
    """Return the jobs that have worked in this job's worktree up to it, oldest first."""
    earlier = {other.id: other for other in registry.named(job.session)}
    found = [job]
    while (record := worker_records.read(found[0])) and record.resumes in earlier:
        found.insert(0, earlier.pop(record.resumes))
    return found


def transcripts_of(jobs: list[Job]) -> list[TranscriptFile]:
    """Return each transcript that these jobs' agents have named, oldest first."""
    found: dict[str, TranscriptFile] = {}
    for job in jobs:
        if history := history_of(job):
            # A supervisor of release 0.1 lists none, and a one-shot run's does not either.
            for path in filter(None, [*progress.read(job).transcripts, state.read(job).transcript]):
                found[path] = TranscriptFile(path, history, job)
    return list(found.values())


def history_of(job: Job) -> HistoryFormat | None:
    return backends.for_plan(read_plan(job)).history() if job.has(PLAN_FILE) else None


def why_none(job: Job) -> str:
    """Say why a worker has no transcript."""
    if history_of(job) is None:
        return f"the {worker_records.require(job).backend} backend keeps no record that we can read"
    return "its agent has not begun a conversation"
