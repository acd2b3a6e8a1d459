"""The node's side of `collect` and `cleanup`. What only cleanup needs is imported when it runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from node_agent.jobs.registry import Job
from node_agent.protocol.delivery import (
    WORKTREE_IN_USE,
    Cleanup,
    ForgetUnstarted,
    Inspect,
    ListSubmodules,
    Remove,
    Rescue,
    SendLfsObjects,
    SendRefs,
    SendSubmodule,
    SubmoduleWork,
    Verified,
    Verify,
    Work,
)
from node_agent.protocol.errors import BAD_REQUEST
from node_agent.queue import entries
from node_agent.system.context import Context
from node_agent.system.store import locks
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import Checkout
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import cleanups
from node_agent.workers.results import work


def inspect(request: Inspect, context: Context) -> Work:
    if entries.find(request.session):
        from node_agent.queue import spawn_lookup

        spawn_lookup.require_started(request.session, context.settings.name)
    describe = work.as_recorded if request.record_only else work.inspect
    return describe(*work.find_worker(request.session))


def forget_unstarted(request: ForgetUnstarted, context: Context) -> None:
    from node_agent.queue import spawn_lookup

    spawn_lookup.forget(request.session, context.settings.name)


def send_refs(request: SendRefs, context: Context) -> None:
    worktree = work.find_worker(request.session)[1].worktree
    if not all(ref == worktree.ref or ref.startswith("refs/orca/rescue/") for ref in request.refs):
        raise BAD_REQUEST("only a worker's branch and rescue refs can be fetched")
    _send_bundle(worktree.clone, request.refs, request.have, context)


def list_submodules(request: ListSubmodules, context: Context) -> list[SubmoduleWork]:
    from node_agent.workers.repos import submodule_work

    worktree = work.find_worker(request.session)[1].worktree
    return submodule_work.find(worktree, [worktree.ref, *request.commits])


def send_submodule(request: SendSubmodule, context: Context) -> None:
    from node_agent.workers.repos import submodule_work

    repository = _repository(request.session, request.git_dir)
    refs = submodule_work.name_commits(repository.git, request.commits)
    _send_bundle(repository, refs, request.have, context)


def send_lfs_objects(request: SendLfsObjects, context: Context) -> None:
    from node_agent.system.tools import lfs_objects

    store = lfs_objects.LfsStore(_repository(request.session, request.git_dir))
    for frame in store.frames(request.oids):
        context.peer.send(frame)


def verify(request: Verify, context: Context) -> Verified:
    from node_agent.workers.results.verify import verify_commit

    job, record = work.find_worker(request.session)
    return verify_commit(
        job,
        record,
        request.commit,
        context,
        timeout=request.timeout_seconds,
        setup_command=request.setup_command,
    )


def rescue(request: Rescue, context: Context) -> Cleanup:
    from node_agent.workers.cleanup import rescue as rescuing

    with _only_cleanup(request) as (job, record):
        rescued = rescuing.rescue(job, record, request, context)
    if not request.dry_run:
        _record_event(job)
    return rescued


def remove(request: Remove, context: Context) -> Cleanup:
    from node_agent.system import slow_steps
    from node_agent.workers.cleanup import removal

    with (
        _only_cleanup(request) as (job, record),
        slow_steps.on_node(context, f"removing {record.worktree.path}"),
    ):
        removed = removal.remove(record, request.fetched, discard_ignored=request.discard_ignored)
    _record_event(job)
    return removed


def _record_event(job: Job) -> None:
    """Call it once the cleanup's lock is free, since nothing is recorded while that is held."""
    from node_agent.events import recording

    recording.record_job(job)


def _send_bundle(repository: Checkout, refs: list[str], have: list[str], context: Context) -> None:
    with git_bundle.scratch_path(repository) as path:
        if git_bundle.create(repository.git, path, refs, have):
            for frame in git_bundle.frames(path, repository):
                context.peer.send(frame)


def _repository(session: str, git_dir: str | None) -> Checkout:
    """Return the worker's clone, or the one of its submodules that is at `git_dir`."""
    worktree = work.find_worker(session)[1].worktree
    if git_dir is None:
        return worktree.clone
    if not worktree.contains(git_dir):
        raise BAD_REQUEST("only a worker's own submodules can be fetched")
    return worktree.repository_at(git_dir)


@contextmanager
def _only_cleanup(request: Rescue | Remove) -> Iterator[tuple[Job, WorkerRecord]]:
    from node_agent.workers.results import check_process

    with cleanups.locked(request.session), ExitStack() as stack:
        job, record = work.find_worker(request.session)
        if job.id != request.job_id:
            raise WORKTREE_IN_USE(
                f"a new worker named {request.session} started during the cleanup",
                f"See it with: orca-ctl status {request.session}",
            )
        if not (isinstance(request, Rescue) and request.dry_run):
            stack.enter_context(check_process.suspended(job))
        elif check_process.is_running(job):  # The real cleanup would end that check.
            yield job, record
            return
        if locks.is_locked(cleanups.verify_lock(record.session)):
            raise WORKTREE_IN_USE(
                f"{record.session}'s verify commands are running",
                "Wait for that `orca-ctl land` or `collect --verify`, or interrupt it.",
            )
        yield job, record
