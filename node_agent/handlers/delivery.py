"""The node's side of `collect` and `cleanup`. What only cleanup needs is imported when it runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.jobs.registry import Job
from node_agent.protocol.delivery import (
    WORKTREE_IN_USE,
    Cleanup,
    Inspect,
    Remove,
    Rescue,
    SendRefs,
    Verification,
    Verify,
    Work,
)
from node_agent.protocol.errors import BAD_REQUEST
from node_agent.system import git_bundle
from node_agent.system.context import Context
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import cleanups, work

_VERIFY_OUTPUT_CHARS = 8000


def inspect(request: Inspect, context: Context) -> Work:
    return work.inspect(*work.find_worker(request.session))


def send_refs(request: SendRefs, context: Context) -> None:
    worktree = work.find_worker(request.session)[1].worktree
    if not all(ref == worktree.ref or ref.startswith("refs/orca/rescue/") for ref in request.refs):
        raise BAD_REQUEST("only a worker's branch and rescue refs can be fetched")
    with git_bundle.scratch_path(worktree.clone) as path:
        if git_bundle.create(worktree.clone.git, path, request.refs, request.have):
            for frame in git_bundle.frames(path):
                context.peer.send(frame)


def verify(request: Verify, context: Context) -> list[Verification]:
    from node_agent.jobs import oneoff

    # From our own record: the worker can edit the copy in METADATA.json.
    record = work.find_worker(request.session)[1]
    results = []
    for command in record.verify_cmds:
        context.peer.note(f"running {command}")
        began = time.monotonic()
        ran = oneoff.run(
            f"exec 2>&1; {command}",
            record.worktree.path,
            context,
            timeout=request.timeout_seconds,
            max_output_chars=_VERIFY_OUTPUT_CHARS,
        )
        seconds = round(time.monotonic() - began, 1)
        output = ran.stderr + ran.stdout
        results.append(Verification(command, ran.exit_code, ran.timed_out, seconds, output))
    return results


def rescue(request: Rescue, context: Context) -> Cleanup:
    from node_agent.workers.repos import rescue as rescuing

    with _only_cleanup(request) as (job, record):
        return rescuing.rescue(job, record, request, context)


def remove(request: Remove, context: Context) -> Cleanup:
    from node_agent.system import slow_steps
    from node_agent.workers.repos import removal

    with (
        _only_cleanup(request) as (_, record),
        slow_steps.on_node(context, f"removing {record.worktree.path}"),
    ):
        return removal.remove(record, request.fetched)


@contextmanager
def _only_cleanup(request: Rescue | Remove) -> Iterator[tuple[Job, WorkerRecord]]:
    with cleanups.locked(request.session):
        job, record = work.find_worker(request.session)
        if job.id != request.job_id:
            raise WORKTREE_IN_USE(
                f"a new worker named {request.session} started during the cleanup",
                f"See it with: orca-ctl status {request.session}",
            )
        yield job, record
