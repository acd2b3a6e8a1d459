"""Adding to `status` what only the PM knows: which workers' commits are merged."""

import os
from contextlib import suppress

from controller.state import ledger
from node_agent.protocol import attention, overlaps
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.store.text import path_as_text


def fill_in(jobs: list[JobStatus]) -> None:
    """Set `merged_into` of each worker that is at rest, and whose commits a local branch has."""
    for job in jobs:
        if isinstance(job, WorkerStatus) and job.commits_ahead and outcome_of(job):
            with suppress(OrcaError, OSError):  # It then reads as not merged.
                job.merged_into = _merged_into(job)
            if job.merged_into:
                attention.assess(job)
                overlaps.leave_out(job, jobs)


def _merged_into(worker: WorkerStatus) -> str | None:
    entry = next(iter(ledger.entries(worker.node, worker.session)), None)
    if entry is None or not (worker.base_sha and worker.tip_sha):
        return None
    # Most workers have not been fetched yet, and those must not cost `status` a run of git.
    refs = [f"refs/remotes/{prefix}{entry.remote_branch}" for prefix in ("", "origin/")]
    if not _may_have_any(entry.common_dir, refs):
        return None
    from controller.repository.merged import merged_into
    from controller.workers.handle import checkout_of

    git = checkout_of(entry.common_dir).git
    branch = merged_into(git, worker.node, worker.session, worker.base_sha, worker.tip_sha)
    return branch and path_as_text(branch)


def _may_have_any(common_dir: str, refs: list[str]) -> bool:
    if any(os.path.exists(f"{common_dir}/{name}") for name in (*refs, "reftable")):
        return True
    with suppress(FileNotFoundError), open(f"{common_dir}/packed-refs", "rb") as file:
        packed = file.read()
        return any(os.fsencode(f" {ref}\n") in packed for ref in refs)
    return False
