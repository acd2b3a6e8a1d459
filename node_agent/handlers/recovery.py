"""Undoing launches whose launcher was killed. For a worker, that includes its worktree."""

from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.jobs import registry, undo, undone
from node_agent.jobs.registry import Job
from node_agent.protocol.link import LinkError


def undo_steps(job: Job) -> None:
    from node_agent.workers import spawn

    spawn.undo(job)


@contextmanager
def event_if_undone(session: str) -> Iterator[None]:
    """Record a launch that a hang-up undoes during the block. Its user believes that it runs."""
    try:
        yield
    except (LinkError, SystemExit):
        from node_agent.events import recording, rows

        if launch := undone.find(session):
            recording.record(rows.of_undone(launch))
        raise


def undo_abandoned_launches() -> None:
    with registry.admission():
        undo.abandoned_launches(undo_steps)
