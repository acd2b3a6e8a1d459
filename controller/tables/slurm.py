"""What `status` says of a job's place in Slurm."""

from node_agent.protocol.jobs import JobStatus


def in_row(job: JobStatus) -> str | None:
    """Return where a job is, while Slurm still has it."""
    is_there = job.state in ("queued", "running", "unknown")
    return f"Slurm {where}" if is_there and (where := _place(job)) else None


def in_full(job: JobStatus) -> str:
    if job.slurm is None:
        return ""
    reason, cause = job.slurm.reason, job.slurm.ended_by
    parts = [
        (where := _place(job)) and f"job {where}",
        reason and f"pending for {reason}",
        cause and f"ended by {cause.replace('_', ' ')}",
    ]
    return ", ".join(filter(None, parts))


def _place(job: JobStatus) -> str:
    return " on ".join(filter(None, [job.slurm.job_id, job.slurm.node])) if job.slurm else ""
