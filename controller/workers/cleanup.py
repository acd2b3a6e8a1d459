"""The PM's side of `cleanup`: fetching what only the node has, then having the worker removed."""

import time

from msgspec.structs import replace

from controller.link.retry import retry
from controller.repository import merged, start_refs
from controller.repository.fetching import Fetcher
from controller.state import ledger
from controller.workers.collect import collected_ref
from controller.workers.handle import WorkerHandle, checkout_of
from node_agent.protocol.delivery import (
    KEPT_DAYS,
    NEVER_STARTED,
    NOT_A_WORKER,
    NOT_FINISHED,
    RESCUE_FAILED,
    Cleanup,
    ForgetUnstarted,
    Inspect,
    Remove,
    Rescue,
    Work,
)
from node_agent.protocol.errors import TOOL_FAILED, UNREACHABLE, USAGE, Exit, OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION, Stop
from node_agent.protocol.repos import NO_REPOSITORY
from node_agent.system import failures
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text
from node_agent.system.tools.git import NO_HOOKS, Git


class _Forced(durable.Record, kw_only=True):
    """The audit record of a forced cleanup."""

    at_epoch: int
    cleanup: Cleanup


def cleanup(
    worker: WorkerHandle, dry_run: bool, forced_reason: str | None, *, discard_ignored: bool = False
) -> Cleanup:
    """Stop the worker, fetch its rescue refs, remove its worktree and drop its ledger entry."""
    if forced_reason is not None and not forced_reason.strip():
        raise USAGE("--force-with-reason needs a reason")
    try:
        # Try twice when forced, so that one dropped connection is not taken for a dead node.
        work = retry(worker.inspect, [0] if forced_reason else [], when=UNREACHABLE.matches)
    except OrcaError as error:
        if NEVER_STARTED.matches(error) or error.details.get("is_queued"):
            return _drop_unstarted(worker, error, dry_run, forced_reason)
        return _drop_entry_only(worker, error, dry_run, forced_reason)
    work = _switch_to_name(worker, work)
    request = Rescue(
        session=worker.session,
        job_id=work.job_id,
        dry_run=dry_run,
        forced_reason=forced_reason,
        discard_ignored=discard_ignored,
    )
    outcome = _rescue(worker, work, request)
    if dry_run:
        return outcome
    fetched = [rescued.sha for rescued in outcome.rescue_refs if rescued.sha]
    removal = Remove(worker.session, work.job_id, fetched, discard_ignored)
    if outcome.state != "already_cleaned":
        warnings = _fetch_rescued(worker, work, outcome)
        outcome = worker.connection.call(removal)
        outcome.warnings += warnings
        outcome.removed_ref, outcome.unmerged_ref = _settle_collected_ref(worker, work)
    else:
        if worker.entry:  # We were cut off, or another controller has the rescue refs.
            _fetch_rescued(worker, work, outcome)
            outcome.removed_ref, outcome.unmerged_ref = _settle_collected_ref(worker, work)
        if discard_ignored:
            done = worker.connection.call(removal)
            done.removed_ref, done.unmerged_ref = outcome.removed_ref, outcome.unmerged_ref
            outcome = replace(done, state="already_cleaned")
    _close_entry(worker, outcome)
    return outcome


def _merged_into(git: Git, work: Work, tip: str) -> str | None:
    return merged.merged_into(git, work.node, work.session, work.base_sha, tip)


def _settle_collected_ref(worker: WorkerHandle, work: Work) -> tuple[str | None, str | None]:
    """Delete the PM's copy of the worker's branch if its work is merged.

    Return its name first if it was deleted, and second if it stays with commits of the worker's.
    """
    try:
        git = worker.checkout(work).git
    except OrcaError as error:
        if not NO_REPOSITORY.matches(error):
            raise
        return None, None
    ref = collected_ref(work)
    tip = git.commit(ref)
    if tip is None:
        return None, None
    if not _merged_into(git, work, tip):
        return None, None if tip == work.base_sha else ref
    git(*NO_HOOKS, "update-ref", "-d", ref, tip)
    merged.forget_landings(git, work.node, work.session)
    return ref, None


def _switch_to_name(worker: WorkerHandle, work: Work) -> Work:
    """Address a worker that was given by job id by its name, as its ledger entry and lock do.

    After a resume the worktree has a later job, whose work is returned. If the name has passed to
    another worktree, the id stays, so that the new worker is left alone.
    """
    if worker.session != work.session:
        latest = worker.connection.call(Inspect(work.session))
        if latest.worktree == work.worktree:
            worker.session = work.session
            return latest
    return work


def _rescue(worker: WorkerHandle, work: Work, request: Rescue) -> Cleanup:
    """Send `request`, with what the PM knows: the commit it holds, and the pull request."""
    call = worker.connection.call
    try:
        checkout = worker.checkout(work)
    except OrcaError as error:
        # A checkout is needed only if something turns out to need rescuing.
        if worker.local_project or not NO_REPOSITORY.matches(error):
            raise
        return call(request)
    request.holds = list(filter(None, [checkout.git.commit(collected_ref(work))]))
    is_collected = work.commits_ahead and request.holds == [work.tip]
    if is_collected and (branch := _merged_into(checkout.git, work, request.holds[0])):
        request.merged_into = path_as_text(branch)
    try:
        return call(request)
    except OrcaError as error:
        if not NOT_FINISHED.matches(error) or error.details["pr_state"] != "unknown":
            raise
    from node_agent.system.tools import gh

    # A node often has no gh, or no right to see pull requests, where the PM has.
    commits = [commit.sha for commit in work.commits]
    found = gh.pull_request(checkout.root, work.remote_branch, commits, work.started_at)
    return call(replace(request, pull_request=found))


def _fetch_rescued(worker: WorkerHandle, work: Work, outcome: Cleanup) -> list[str]:
    """Fetch the rescue refs and all that they point to. Return warnings."""
    wanted = {rescued.ref: rescued.sha for rescued in outcome.rescue_refs if rescued.sha}
    try:
        checkout = worker.checkout(work)
    except OrcaError as error:
        if wanted:
            raise _rescue_failed(worker, error) from error
        return []
    fetcher = Fetcher(worker.connection, work, checkout)
    try:
        if not fetcher.fetch_refs(wanted):
            raise TOOL_FAILED("some commits were missing from the git bundle that the node sent")
        for ref, sha in wanted.items():
            checkout.git.keep(ref, sha)
        # Release 0.1 may have collected the branch, and left its LFS objects behind.
        collected = filter(None, [checkout.git.commit(collected_ref(work))])
        fetcher.fetch_contents([*wanted.values(), *collected])
        if fetcher.submodule_failures and not outcome.forced_reason:
            hint = f"To keep them only on the node, for {KEPT_DAYS} days: {_force_command(worker)}"
            raise TOOL_FAILED(fetcher.submodule_failures[0], hint)
    except (OrcaError, OSError) as error:
        raise _rescue_failed(worker, error) from error
    return fetcher.warnings()


def _rescue_failed(worker: WorkerHandle, error: Exception) -> OrcaError:
    cause = failures.explain(error)
    return RESCUE_FAILED(
        f"{worker.session}'s work did not reach the PM: {cause.message}",
        f"It is stopped, and nothing was deleted. {cause.hint or 'Repeat the command.'}",
    )


def _force_command(worker: WorkerHandle) -> str:
    return f"orca-ctl cleanup {worker.session} -n {worker.node} --force-with-reason 'WHY'"


def _drop_unstarted(
    worker: WorkerHandle, error: OrcaError, dry_run: bool, forced_reason: str | None
) -> Cleanup:
    """Drop the ledger entry of a worker that the queue has not started. Force takes it out."""
    if not NEVER_STARTED.matches(error):
        if forced_reason is None:
            raise error
        if not dry_run:
            worker.connection.call(Stop(worker.session))
            return cleanup(worker, dry_run, forced_reason)  # It may have started just before.
    outcome = Cleanup(
        node=worker.node,
        session=worker.session,
        state="planned" if dry_run else "dropped",
        because=error.message,
        forced_reason=forced_reason,
    )
    if not dry_run:
        worker.connection.call(ForgetUnstarted(worker.session))
        _close_entry(worker, outcome)
    return outcome


def _drop_entry_only(
    worker: WorkerHandle, error: OrcaError, dry_run: bool, forced_reason: str | None
) -> Cleanup:
    """Drop the ledger entry, if forced, when the node is unreachable or has no such worker."""
    lost = any(code.matches(error) for code in (UNREACHABLE, NO_SUCH_SESSION, NOT_A_WORKER))
    if not lost or worker.entry is None or worker.entry.is_being_sent():
        raise error
    if forced_reason is None:
        advice = f"{error.hint}\n" if error.exit_code == Exit.UNREACHABLE else ""
        error.hint = (
            f"{advice}If the worker is gone for good, drop its ledger entry: "
            f"{_force_command(worker)}"
        )
        raise error
    outcome = Cleanup(
        node=worker.node,
        session=worker.session,
        state="planned" if dry_run else "dropped",
        because=f"forced: {forced_reason}",
        forced_reason=forced_reason,
        warnings=[f"nothing on {worker.node} was stopped, rescued or removed: {error.message}"],
    )
    if not dry_run:
        _close_entry(worker, outcome)
    return outcome


def _close_entry(worker: WorkerHandle, outcome: Cleanup) -> None:
    """Remove the worker's ledger entry, after writing the audit record of a forced cleanup."""
    if (entry := worker.entry) is None:
        return
    if outcome.forced_reason:
        at = int(time.time())
        path = f"{entry.common_dir}/orchestration/forced-cleanups/{entry.session}-{at}.json"
        durable.write_json(path, _Forced(at_epoch=at, cleanup=outcome))
    with ledger.locked():
        # The name has been free since the worktree went, and may be a new spawn's by now.
        now = ledger.entry_in(entry.common_dir, worker.node, entry.session)
        if now and now.operation_id == entry.operation_id and not now.is_being_sent():
            if outcome.state != "dropped":  # Such a worker may still be there to collect.
                start_refs.remove(checkout_of(entry.common_dir).git, entry.node, entry.session)
            ledger.remove(now)
