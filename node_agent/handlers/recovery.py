"""Undoing launches whose launcher was killed. For a worker, that includes its worktree."""

from node_agent.jobs import registry, undo
from node_agent.jobs.registry import Job


def undo_steps(job: Job) -> None:
    from node_agent.workers import spawn

    spawn.undo(job)


def undo_abandoned_launches() -> None:
    with registry.admission():
        undo.abandoned_launches(undo_steps)
