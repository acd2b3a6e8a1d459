"""Undoing a launch that never started its job. Every step can safely be repeated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from node_agent.jobs import handshake, job_processes, records, registry, restore, state, undone
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.link import LinkError
from node_agent.system.process import processes
from node_agent.system.store import disk, durable


@contextmanager
def on_failure(job: Job, undo_steps: Callable[[Job], None]) -> Iterator[None]:
    """Undo the launch of `job` if the block raises."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, LinkError | SystemExit):  # A hang-up, so nobody will see the error.
            undone.record(job)
        # The first failure is the one to report. What is left, the next launch or status undoes.
        with suppress(OSError, OrcaError):
            _undo(job, undo_steps)
        raise
    undone.forget(job.session)


def abandoned_launches(undo_steps: Callable[[Job], None]) -> None:
    """Undo every launch whose launcher has died. The caller holds the admission lock.

    A launch that cannot be undone goes on holding its name.
    """
    restore.if_state_was_deleted()
    for job in registry.directories(registry.jobs_dir()):
        with suppress(OSError, OrcaError):
            if not job.has(records.EXIT) and handshake.is_abandoned(job):
                state.refuse_later_release(job)
                if job.has(records.JOB):
                    undone.record(job)
                _undo(job, undo_steps)


def _undo(job: Job, undo_steps: Callable[[Job], None]) -> None:
    if job.has(records.JOB):
        # With no spec there is no supervisor, so even a full disk does not keep us from undoing.
        may_start = job.has(records.SPEC) or job.has(records.SUPERVISOR)
        if may_start and not handshake.prevent_start(job):
            return
        from node_agent.system.process.sweep import sweep

        if sweep(job_processes.of(job), grace=2).survivors:
            return
        _await_supervisor(job)
    undo_steps(job)
    if job.has(records.CODE):
        from node_agent.jobs import run_directories

        with suppress(OSError, OrcaError):  # An earlier attempt's results keep the directory.
            run_directories.discard(job)
    # The record goes first: a supervisor that comes late checks for it before it starts.
    for name in (records.JOB, records.SPEC):
        durable.remove_file(job.path(name))
    durable.remove_tree(job.directory)
    disk.sync_directory(registry.jobs_dir())


def _await_supervisor(job: Job) -> None:
    """Wait until a supervisor that failed to start the job exits, and so frees its session."""
    if pin := job_processes.supervisor_pin(job):
        processes.await_end(pin, 5)
