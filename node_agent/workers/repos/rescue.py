"""The first half of a cleanup: stop the worker, and give a ref to work that exists nowhere else."""

import os
import time
from contextlib import suppress

from node_agent.jobs import registry, state, stop
from node_agent.jobs.registry import Job
from node_agent.protocol.delivery import (
    NOT_FINISHED,
    RESCUE_FAILED,
    WORKTREE_IN_USE,
    Cleanup,
    PullRequest,
    Rescue,
    RescueRef,
)
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS, SURVIVORS
from node_agent.protocol.repos import TRANSFER_SECONDS, rescue_ref
from node_agent.system import failures, git_bundle
from node_agent.system.context import Context
from node_agent.system.text import path_as_text
from node_agent.workers import orca_app, report
from node_agent.workers import record as worker_records
from node_agent.workers.agents import activity
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import cleanups, leftovers, snapshot, work
from node_agent.workers.repos.cleanups import CleanupRecord
from node_agent.workers.repos.snapshot import Tip
from node_agent.workers.repos.worktrees import Worktree

_ORIGIN_SECONDS = 20


def rescue(job: Job, record: WorkerRecord, request: Rescue, context: Context) -> Cleanup:
    worktree = record.worktree
    earlier = cleanups.read(worktree)
    if earlier and earlier.finished_at:
        earlier.outcome.state = "already_cleaned"
        return earlier.outcome
    said = report.read(record, activity.read(job))
    pull_request = request.pull_request or work.pull_request(record)
    outcome = Cleanup(
        node=context.settings.name,
        session=record.session,
        state="planned" if request.dry_run else "rescued",
        because=_permission(job, said, pull_request, request),
        forced_reason=request.forced_reason or (earlier.outcome.forced_reason if earlier else None),
        was_running=state.judge(job).is_live,
        worktree=worktree.path,
        remote_branch=worktree.branch,
        rescue_refs=earlier.outcome.rescue_refs if earlier else [],
    )
    _require_clone(worktree, outcome)
    refuse_if_in_use(worktree, but=job)
    journal = earlier or CleanupRecord(outcome=outcome, report=said.fields)
    journal.outcome = outcome
    if not request.dry_run:
        cleanups.write(worktree, journal)
        _stop_all(record, context)
    merged = [pull_request.head_sha] if pull_request.state == "merged" else []
    elsewhere = [*request.holds, *filter(None, merged)]
    try:
        (_plan if request.dry_run else _secure)(record, journal, elsewhere)
    except (OrcaError, OSError) as error:
        raise failed(record, error) from error
    return outcome


def failed(record: WorkerRecord, error: Exception) -> OrcaError:
    return RESCUE_FAILED(
        f"{record.session}'s work could not be put in safety: {failures.explain(error).message}",
        f"Nothing was deleted. Mend that in {record.worktree.path}, and repeat the command.",
    )


def refuse_if_in_use(worktree: Worktree, but: Job | None = None) -> None:
    for other in registry.unfinished():
        inside = f"{os.path.realpath(other.record.workdir)}/".startswith(f"{worktree.path}/")
        if inside and not (but and other.id == but.id) and state.judge(other).is_live:
            raise WORKTREE_IN_USE(
                f"{other.session} is running in {worktree.path}",
                f"Wait for it, or end it with: orca-ctl stop {other.session}",
            )
    if os.path.exists(f"{worktree.git_dir}/locked"):
        raise WORKTREE_IN_USE(f"{worktree.path} is locked", "Run `git worktree unlock` on it.")
    with suppress(FileNotFoundError), open(f"{worktree.git_dir}/gitdir", "rb") as file:
        link = os.path.join(worktree.git_dir, os.fsdecode(file.read().rstrip(b"\n")))
        place = os.path.realpath(os.path.dirname(link))
        if place != worktree.path and os.path.isdir(place):
            raise WORKTREE_IN_USE(
                f"{worktree.path} is now at {place}", "Put it back with `git worktree move`."
            )


def note_kept(outcome: Cleanup, worktree: Worktree, kept: list[str]) -> None:
    outcome.kept_directory = cleanups.kept_directory(worktree) if kept else None
    outcome.kept_count, outcome.kept = len(kept), [path_as_text(p) for p in kept[: work.LISTED]]


def _permission(job: Job, said: report.Report, pull_request: PullRequest, request: Rescue) -> str:
    verdict = state.judge(job)
    if not verdict.is_live:
        return f"its job has ended ({verdict.state})"
    if said.is_terminal:
        return f"its STATUS.json says {said.status}"
    if pull_request.state in ("merged", "closed"):
        return f"its pull request #{pull_request.number} is {pull_request.state}"
    if request.forced_reason:
        return f"forced: {request.forced_reason}"
    reported = said.problem or f"STATUS.json: {said.status or 'none'}"
    raise NOT_FINISHED(
        f"{job.session} has not finished (job: {verdict.state}; {reported}; "
        f"pull request: {pull_request.state})",
        f"Wait for it, or: orca-ctl cleanup {job.session} --force-with-reason 'WHY'",
        pr_state=pull_request.state,
    )


def _require_clone(worktree: Worktree, outcome: Cleanup) -> None:
    if os.path.isdir(worktree.common_dir):
        return
    gone = f"the clone at {worktree.root} is gone"
    if not outcome.forced_reason:  # Its disk may only be unmounted.
        raise RESCUE_FAILED(gone, "If that is for good, add --force-with-reason 'WHY'.")
    outcome.warnings.append(f"{gone}, so no commit could be rescued")


def _stop_all(record: WorkerRecord, context: Context) -> None:
    """The worker, and what any job that it resumed has left running."""
    for job in registry.named(record.session):
        other = worker_records.read(job)
        if other and other.worktree.path == record.worktree.path:
            orca_app.close_terminal(job, context)
            survivors = stop.stop(job, DEFAULT_GRACE_SECONDS).survivors
            if survivors:
                named = ", ".join(f"{process.name} ({process.pid})" for process in survivors)
                raise SURVIVORS(
                    f"{named} outlived SIGKILL, so nothing of {record.session} was removed",
                    "Repeat the command once they have gone.",
                )


def _secure(record: WorkerRecord, journal: CleanupRecord, elsewhere: list[str]) -> None:
    worktree, began = record.worktree, time.time()
    if os.path.isdir(worktree.common_dir):
        taken = snapshot.take(worktree, record.admitted_at)
        journal.seen = [tip.sha for tip in taken.tips]
        if os.path.isdir(worktree.path):
            journal.tree, journal.captured_at = taken.tree, began
        _name_refs(record, journal.outcome, _only_here(worktree, taken.tips, elsewhere))
        for rescued in journal.outcome.rescue_refs:
            worktree.clone.git.keep(rescued.ref, str(rescued.sha))
    cleanups.write(worktree, journal)


def _plan(record: WorkerRecord, journal: CleanupRecord, elsewhere: list[str]) -> None:
    worktree, outcome = record.worktree, journal.outcome
    if os.path.isdir(worktree.common_dir):
        _name_refs(record, outcome, _only_here(worktree, snapshot.commits(worktree), elsewhere))
    files = snapshot.capturable_files(worktree)
    # A nested repository is listed too, as `name/`.
    if files and (dirty := [line for line in work.uncommitted(worktree) if line[-1] != "/"]):
        ref = rescue_ref(record.node, record.session, "edits", "*")
        outcome.rescue_refs.append(RescueRef(ref, None, f"uncommitted files ({len(dirty)})"))
    note_kept(outcome, worktree, leftovers.Sorting(worktree.path, files, float("inf")).kept)


def _name_refs(record: WorkerRecord, outcome: Cleanup, tips: list[Tip]) -> None:
    for tip in tips:
        if all(tip.sha != named.sha for named in outcome.rescue_refs):
            ref = rescue_ref(record.node, record.session, tip.kind, tip.sha)
            outcome.rescue_refs.append(RescueRef(ref, tip.sha, tip.holds))


def _only_here(worktree: Worktree, tips: list[Tip], elsewhere: list[str]) -> list[Tip]:
    """Another branch on this node is no safe place: it may be the next to be cleaned up."""
    git = worktree.clone.git
    candidates = [worktree.base_sha, f"refs/remotes/{worktree.base_ref}", *elsewhere]
    safe = git_bundle.known_commits(git, [*candidates, *_pushed(worktree)])
    found = []
    for tip in tips:
        if git("rev-list", "--max-count=1", tip.sha, "--not", *safe, timeout=TRANSFER_SECONDS):
            found.append(tip)
            safe.append(tip.sha)
    return found


def _pushed(worktree: Worktree) -> list[str]:
    """The branch's tip at origin now. Our tracking ref outlives its deletion there."""
    git = worktree.clone.git
    if git.commit(f"refs/remotes/origin/{worktree.branch}"):
        with suppress(OrcaError):
            return git("ls-remote", "origin", worktree.ref, timeout=_ORIGIN_SECONDS).split()[:1]
    return []
