"""The words for queued entries and sweeps."""

from node_agent.protocol.jobs import JobStatus


def news(job: JobStatus) -> list[str]:
    """Return what the queue knows of a job: a sweep's counts, its values, and why it waits."""
    info = job.queue
    if info is None:
        return []
    parts = [str(job.sweep)] if job.sweep else []
    if info.values:
        parts.append(" ".join(f"{key}={value}" for key, value in info.values.items()))
    if info.attempt > 1:
        parts.append(f"attempt {info.attempt}")
    if info.reason and not info.is_held:  # A held entry's reason is shown as what it needs.
        # Slurm's order includes other users, so a position among our own would mislead.
        place = f"#{info.position} in the queue, " if info.position and not job.slurm else ""
        parts.append(place + info.reason)
    return parts


def receipt(job: JobStatus, verb: str) -> str:
    """Return the reply to a command that has put something in the queue."""
    in_slurm = f" as Slurm job {job.slurm.job_id}" if job.slurm and job.slurm.job_id else ""
    lines = [f"{job.session} {verb} on {job.node}{in_slurm}", *news(job)]
    if job.state != "queued" and not job.sweep:
        lines.append("it has started" if job.state == "running" else f"it has ended: {job.state}")
    if job.needs_you:
        lines.append(f"it needs you: {job.needs_you.message}")
    return "\n  ".join(lines)


def place_in_table(job: JobStatus) -> int:
    """Return a sort key that puts waiting entries after running jobs, in the queue's order."""
    return job.queue.position or 0 if job.queue and job.state == "queued" else 0
