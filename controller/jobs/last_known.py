"""What the PM remembers of a node's jobs, for when the node does not answer."""

import time

from controller.state import last_seen, ledger
from node_agent.protocol import attention
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus


def last_known_jobs(node: str, session: str | None) -> list[JobStatus]:
    """Return the jobs in the last status and the ledger. Any that was running is `unknown`."""
    jobs = [job for job in last_seen.read(node).jobs if session in (None, job.session, job.job_id)]
    for job in jobs:
        if job.state in ("queued", "running"):
            job.note = f"{job.state} when {node} was last heard from"
            job.state, job.seconds_left, job.queue = "unknown", None, None
            if isinstance(job, WorkerStatus):
                job.retry_at = None
    listed = {job.job_id for job in jobs}
    entries = [entry for entry in ledger.entries(node, session) if entry.job_id not in listed]
    jobs = [*map(_from_ledger, entries), *jobs]
    for job in jobs:
        attention.assess(job)
    return jobs


def _from_ledger(entry: ledger.LedgerEntry) -> WorkerStatus:
    return WorkerStatus(
        node=entry.node,
        session=entry.session,
        job_id=entry.job_id or "",
        state="unknown",
        note=f"its spawn is {entry.state} in the ledger",
        started_at=time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(entry.spawned_at_epoch)),
        backend=entry.worker_backend,
        branch=entry.branch,
        remote_branch=entry.remote_branch,
    )
