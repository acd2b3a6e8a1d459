"""Recognising a spawn that has been made before, which is answered with its first worker."""

from node_agent.protocol.dispatch import NOTHING_TO_RESUME, SESSION_TAKEN, Spawned, WorkerBrief
from node_agent.protocol.errors import OrcaError
from node_agent.system.context import Context
from node_agent.system.store import locks
from node_agent.workers import listing, record, report, worktree_setup
from node_agent.workers.listing import Worker
from node_agent.workers.sandbox import confinement


def find(session: str, spawn_id: str, operation_id: str) -> Worker | None:
    """Return the worker that this spawn started before, waiting if it is still being prepared."""
    wait = locks.Wait(f"an earlier spawn of {session} to finish preparing it")
    while True:
        worker = listing.named(session)
        if not (worker and worker.record and worker.record.spawn_id == spawn_id):
            return None
        if not worker.verdict.starting:
            break
        wait.pause()
    # A worker can be resumed again and again, each time after it has ended.
    is_a_new_resume = (
        worker.record.resumes is not None
        and not worker.verdict.is_live
        and worker.job.record.operation_id != operation_id
    )
    return None if is_a_new_resume else worker


def describe(worker: Worker, context: Context, *, repeated: bool = True) -> Spawned:
    job = worker.job
    made = worker.record or record.require(job)
    return Spawned(
        node=context.settings.name,
        session=job.session,
        job_id=job.id,
        spawn_id=made.spawn_id,
        state=worker.verdict.state,
        exit_code=worker.verdict.exit_code,
        repeated=repeated,
        backend=made.backend,
        provider=made.provider,
        branch=made.branch,
        remote_branch=made.worktree.branch,
        base_sha=made.worktree.base_sha,
        root=made.worktree.root,
        worktree=made.worktree.path,
        metadata_file=f"{made.worktree.context_dir}/{worktree_setup.METADATA_FILE}",
        status_file=report.paths(made)[0],
        receipt_sha256=made.receipt_sha256,
        agent=worker.agent,
        base_branch=made.worktree.base_ref.partition("/")[2],
        sandbox=confinement.level_of(made.worktree.job_id) if made.worktree.sandboxed else None,
        warnings=record.read_warnings(job),
    )


def briefs(sessions: list[str], context: Context) -> list[WorkerBrief]:
    return [
        WorkerBrief(
            session=worker.job.session,
            holds_slot=worker.holds_slot,
            preparing=worker.verdict.starting,
            made=describe(worker, context) if worker.record else None,
        )
        for worker in filter(None, map(listing.named, dict.fromkeys(sessions)))
    ]


def nothing_to_resume(session: str, node: str) -> OrcaError:
    return NOTHING_TO_RESUME(
        f"{node} has no worker {session}, or it was cleaned up", "Spawn it without --resume."
    )


def name_taken(worker: Worker, node: str) -> OrcaError:
    session = worker.job.session
    # A damaged record holds the name too, and is then the thing to report.
    made = worker.record or record.require(worker.job)
    state = worker.verdict.state
    if state == "unknown":
        return SESSION_TAKEN(
            f"an earlier worker may still have the session {session} on {node}: "
            f"{worker.verdict.note}",
            f"Choose another --session, or stop that one: orca-ctl stop {session} -n {node}",
        )
    if worker.verdict.is_live:
        other_way = f"give it more work: orca-ctl send {session} -n {node} TEXT"
    else:
        other_way = f"add --resume, or: orca-ctl cleanup {session} -n {node}"
    return SESSION_TAKEN(
        f"a different spawn has the session {session} on {node} "
        f"({made.backend} on {made.branch}, {state})",
        f"Choose another --session, or {other_way}",
    )
