"""The first half of a cleanup: stop the worker, and give a ref to work that exists nowhere else."""

import os
import time
from contextlib import suppress

from node_agent.jobs import registry, state, stop
from node_agent.jobs.registry import Job
from node_agent.protocol.delivery import (
    NOT_FINISHED,
    RESCUE_FAILED,
    Cleanup,
    PullRequest,
    Rescue,
)
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS, SURVIVORS
from node_agent.protocol.repos import TRANSFER_SECONDS, rescue_ref
from node_agent.system import failures, slow_steps
from node_agent.system.context import Context
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import git_bundle
from node_agent.workers import orca_app, report
from node_agent.workers import record as worker_records
from node_agent.workers.cleanup import ignored_files, leftovers, occupants, snapshot
from node_agent.workers.cleanup.snapshot import Tip, WorkSnapshot
from node_agent.workers.listing import Worker
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import cleanups, copied_files, submodule_work
from node_agent.workers.repos.cleanups import CleanupRecord, StoredOutcome, StoredRef
from node_agent.workers.repos.worktrees import Worktree
from node_agent.workers.results import work

_ORIGIN_SECONDS = 20


def rescue(job: Job, record: WorkerRecord, request: Rescue, context: Context) -> Cleanup:
    worktree = record.worktree
    earlier = cleanups.read(worktree)
    if earlier and earlier.finished_at:
        earlier.outcome.state = "already_cleaned"
        return earlier.outcome.as_reply()
    said = Worker(job).report
    pull_request = request.pull_request or _pull_request(job, record, said, request)
    outcome = StoredOutcome(
        node=context.settings.name,
        session=record.session,
        state="planned" if request.dry_run else "rescued",
        because=_permission(job, said, pull_request, request),
        forced_reason=request.forced_reason or (earlier.outcome.forced_reason if earlier else None),
        was_running=state.judge(job).is_live,
        worktree=worktree.path,
        remote_branch=worktree.branch,
        rescue_refs=earlier.outcome.rescue_refs if earlier else [],
        merged_into=request.merged_into or (earlier.outcome.merged_into if earlier else None),
        discarded_ignored=request.dry_run and request.discard_ignored,
        kept_whole=bool(
            earlier and earlier.outcome.kept_whole and not os.path.isdir(worktree.path)
        ),
    )
    _require_clone(worktree, outcome)
    occupants.refuse_if_in_use(worktree, but=job)
    forced = outcome.forced_reason is not None
    outcome.warnings += occupants.check_bystanders(worktree, record.session, forced=forced)
    journal = earlier or CleanupRecord(outcome=outcome, report=said.fields, reported=said.status)
    journal.outcome = outcome
    if not request.dry_run:
        cleanups.write(worktree, journal)
        with slow_steps.on_node(context, f"stopping {record.session}"):
            _stop_all(record, context)
    merged = [pull_request.head_sha] if pull_request.state == "merged" else []
    elsewhere = [*request.holds, *filter(None, merged)]
    try:
        with slow_steps.on_node(context, f"reading the files in {worktree.path}"):
            (_preview if request.dry_run else _secure)(record, journal, elsewhere)
    except (OrcaError, OSError) as error:
        raise failed(record, error) from error
    return outcome.as_reply()


def failed(record: WorkerRecord, error: Exception) -> OrcaError:
    cause = failures.explain(error)
    return RESCUE_FAILED(
        f"{record.session}'s work could not be put in safety: {cause.message}",
        f"Nothing was deleted. {cause.hint or 'Correct that, and repeat the command.'}",
    )


def note_kept(outcome: StoredOutcome, worktree: Worktree, kept: list[str]) -> None:
    outcome.kept_directory = cleanups.kept_directory(worktree) if kept else None
    outcome.kept_count, outcome.kept = len(kept), [path_as_text(p) for p in kept[: work.LISTED]]


def _pull_request(
    job: Job, record: WorkerRecord, said: report.Report, request: Rescue
) -> PullRequest:
    """Ask GitHub, unless the worker has finished and the PM has already merged all its commits."""
    if request.merged_into and (said.is_terminal or not state.judge(job).is_live):
        return PullRequest("unknown")
    return work.pull_request(record)


def _permission(job: Job, said: report.Report, pull_request: PullRequest, request: Rescue) -> str:
    verdict = state.judge(job)
    if not verdict.is_live:
        return f"its job has ended ({verdict.state})"
    if said.is_terminal:
        return f"its STATUS.json says {said.status}"
    if pull_request.state in ("merged", "closed"):
        return f"its pull request #{pull_request.number} is {pull_request.state}"
    if request.merged_into and Worker(job).agent.activity == "idle":
        return f"it is idle, and its work is merged into {request.merged_into}"
    if request.forced_reason:
        return f"forced: {request.forced_reason}"
    if verdict.state == "unknown":
        raise NOT_FINISHED(
            f"whether {job.session} has finished is unknown: {verdict.note}",
            f"Stop it and clean up: orca-ctl cleanup {job.session} --force-with-reason 'WHY'",
            pr_state=pull_request.state,
        )
    reported = said.problem or f"STATUS.json: {said.status or 'none'}"
    raise NOT_FINISHED(
        f"{job.session} has not finished (job: {verdict.state}; {reported}; "
        f"pull request: {pull_request.state})",
        f"Wait for it, or: orca-ctl cleanup {job.session} --force-with-reason 'WHY'",
        pr_state=pull_request.state,
    )


def _require_clone(worktree: Worktree, outcome: StoredOutcome) -> None:
    if os.path.isdir(worktree.common_dir):
        return
    gone = f"the clone at {worktree.root} is gone"
    if not outcome.forced_reason:  # Its disk may only be unmounted.
        raise RESCUE_FAILED(gone, "If that is for good, add --force-with-reason 'WHY'.")
    outcome.warnings.append(f"{gone}, so no commit could be rescued")


def _stop_all(record: WorkerRecord, context: Context) -> None:
    """Stop the worker, and whatever the jobs that it resumed have left running."""
    for job in registry.named(record.session):
        other = job.try_read(worker_records.FILE, WorkerRecord)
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
        taken = _take_snapshot(record, journal.outcome)
        journal.seen = [tip.sha for tip in taken.tips]
        if os.path.isdir(worktree.path):
            journal.tree, journal.captured_at = taken.tree, began
            journal.ignored = ignored_files.listed(worktree) if taken.tree else []
        journal.outcome.warnings += taken.warnings
        _name_refs(record, journal.outcome, _only_here(worktree, taken.tips, elsewhere))
        for rescued in journal.outcome.rescue_refs:
            worktree.clone.git.keep(rescued.ref, str(rescued.sha))
    cleanups.write(worktree, journal)


def _take_snapshot(record: WorkerRecord, outcome: StoredOutcome) -> WorkSnapshot:
    """Snapshot the worktree. If git cannot read it, a forced cleanup keeps all of it instead."""
    try:
        return snapshot.take(record.worktree, record.admitted_at)
    except OrcaError as error:
        if not TOOL_FAILED.matches(error):
            raise
        if not outcome.forced_reason:
            error.hint = (
                "Repair that, or set the worktree aside with all its files: "
                f"orca-ctl cleanup {record.session} --force-with-reason 'WHY'"
            )
            raise
        outcome.kept_whole = True
        warning = f"uncommitted files were not rescued: {error.message}"
        return WorkSnapshot(snapshot.surviving_commits(record.worktree), warnings=[warning])


def _preview(record: WorkerRecord, journal: CleanupRecord, elsewhere: list[str]) -> None:
    worktree, outcome = record.worktree, journal.outcome
    try:
        tips = []
        if os.path.isdir(worktree.common_dir):
            tips = snapshot.commits(worktree)
            _name_refs(record, outcome, _only_here(worktree, tips, elsewhere))
        files = snapshot.capturable_files(worktree)
        changes = work.uncommitted(worktree) if files else []
        if files:
            untouched = submodule_work.untouched(worktree, [tip.sha for tip in tips])
            files = [*files, *untouched.files, *copied_files.unchanged(worktree)]
    except OrcaError as error:
        outcome.warnings.append(f"what would be rescued and kept is unknown: {error.message}")
        return
    # A nested repository is listed too, as `name/`.
    if dirty := [line for line in changes if line[-1] != "/"]:
        ref = rescue_ref(record.node, record.session, "edits", "*")
        outcome.rescue_refs.append(StoredRef(ref, None, f"uncommitted files ({len(dirty)})"))
    kept = leftovers.Sorting(worktree.path, files, float("inf")).kept
    if outcome.discarded_ignored:
        kept = sorted({*kept} - {*ignored_files.listed(worktree)})
    note_kept(outcome, worktree, kept)


def _name_refs(record: WorkerRecord, outcome: StoredOutcome, tips: list[Tip]) -> None:
    for tip in tips:
        if all(tip.sha != named.sha for named in outcome.rescue_refs):
            ref = rescue_ref(record.node, record.session, tip.kind, tip.sha)
            outcome.rescue_refs.append(StoredRef(ref, tip.sha, tip.holds))


def _only_here(worktree: Worktree, tips: list[Tip], elsewhere: list[str]) -> list[Tip]:
    """Return the tips whose commits exist nowhere safe.

    Another branch on this node is not safe, because it may be the next to be cleaned up.
    """
    git = worktree.clone.git
    candidates = [worktree.base_sha, f"refs/remotes/{worktree.base_ref}", *elsewhere]
    safe = git_bundle.known_commits(git, [*candidates, *_pushed(worktree)])
    found = []
    for tip in tips:
        if tip.sha in safe:
            continue
        if git("rev-list", "--max-count=1", tip.sha, "--not", *safe, timeout=TRANSFER_SECONDS):
            found.append(tip)
            safe.append(tip.sha)
    return found


def _pushed(worktree: Worktree) -> list[str]:
    """Ask origin for the branch's tip, because our tracking ref outlives a deletion there."""
    git = worktree.clone.git
    with suppress(OrcaError):
        if worktree.repository.git.ref(f"refs/remotes/origin/{worktree.branch}"):
            return git("ls-remote", "origin", worktree.ref, timeout=_ORIGIN_SECONDS).split()[:1]
    return []
