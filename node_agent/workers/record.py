"""The node's record of a worker. It is in the job's directory, where the worker does not write.

It is written before anything else is made, so it is also the journal from which a spawn is undone.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text, printable
from node_agent.workers.repos.worktrees import Worktree

if TYPE_CHECKING:
    from node_agent.jobs.registry import Job

FILE = "worker.json"
_WARNINGS_FILE = "spawn-warnings.json"


class WorkerRecord(durable.Record, kw_only=True):
    if_damaged = (
        "Repair the file. Failing that, stop the worker and save its worktree and branch by hand; "
        "only then delete the file."
    )

    # Release 0.1 would run a sandboxed worker's code unconfined, and delete the only copy of its
    # commits. So only their records have version 2, which that release refuses.
    version: int = 2
    session: str
    # Equal for two spawns that ask for the same thing.
    spawn_id: str
    admitted_at: float
    # The name by which the PM knows this node.
    node: str
    backend: str
    # Whose lease it holds: `--api-provider`, else `backend:<name>`.
    provider: str
    model: str | None = None
    # Its program answers once and exits, as `claude -p` does.
    one_shot: bool = False
    # As the PM named it; `worktree.branch` is the node's name for it.
    branch: str
    worktree: Worktree
    verify_cmds: list[str] = []
    memory_budget: int = 0
    receipt_sha256: str | None = None
    # The ended job whose worktree this one took over. Undoing such a spawn leaves the worktree.
    resumes: str | None = None


def write(job: Job, record: WorkerRecord) -> None:
    record.version = 2 if record.worktree.sandboxed else 1
    durable.write_json(job.path(FILE), record)


def read(job: Job) -> WorkerRecord | None:
    """Return the record, or None if the job is not a worker. Damage raises STATE_UNREADABLE."""
    return durable.read_record(job.path(FILE), WorkerRecord)


def require(job: Job) -> WorkerRecord:
    record = read(job)
    if record is None:
        raise STATE_UNREADABLE(f"{job.path(FILE)} is missing", "Stop the job, and spawn again.")
    return record


class _Warnings(durable.Record):
    warnings: list[str]


def write_warnings(job: Job, warnings: list[str]) -> None:
    """Store how the worker's tree differs from the PM's, so that a repeated spawn says it too."""
    if warnings:
        texts = [printable(path_as_text(warning)) for warning in warnings]
        durable.write_json(job.path(_WARNINGS_FILE), _Warnings(texts), sync=False)


def read_warnings(job: Job) -> list[str]:
    try:
        saved = durable.read_record(job.path(_WARNINGS_FILE), _Warnings)
    except OrcaError as error:
        return [error.message]
    return saved.warnings if saved else []
