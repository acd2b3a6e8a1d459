"""Landing one worker: merge, verify, move the target, clean up.

Nothing of the user's changes before the merged commit has passed. No journal is needed, because a
repeat learns from git whether the target has the work, and from the node how far the cleanup got.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from controller.repository import merged, user_hooks
from controller.repository.merging import Merge, MergeConflictError, is_ancestor, tree_of
from controller.repository.sending_merges import send_merge
from controller.repository.target_branch import TargetBranch
from controller.workers import collect
from controller.workers.cleanup import cleanup
from controller.workers.fix_request import fix_request
from controller.workers.handle import WorkerHandle
from node_agent.protocol.agents import AGENT_NOT_LISTENING
from node_agent.protocol.delivery import NOT_FINISHED, NOTHING_TO_COLLECT, VERIFY_SECONDS, Work
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.events import NoteLanding
from node_agent.protocol.landing import (
    CHECK_NOT_SANDBOXED,
    MERGE_CONFLICT,
    NOTHING_TO_LAND,
    TARGET_MOVED,
    VERIFY_FAILED,
    Landing,
    LandingProblem,
    LandOptions,
)
from node_agent.protocol.outcomes import Outcome
from node_agent.protocol.repos import rescue_ref
from node_agent.system import failures
from node_agent.system.store import locks
from node_agent.system.store.text import path_as_text, printable, some_of
from node_agent.system.tools.git import NO_HOOKS, Checkout

_MERGE_TRIES = 3
_LOCK_SECONDS = 4 * VERIFY_SECONDS


def land(
    worker: WorkerHandle,
    options: LandOptions,
    read_outcome: Callable[[], Outcome | None],
    send: Callable[[str], object],
    unreviewed: Sequence[str] = (),
) -> Landing:
    """Get the worker's commits into the target, or say in the reply's `problem` why not.

    `read_outcome` tells how its work has ended so far, and `send` gives its agent a message.
    `unreviewed` are the sandboxed workers that this same command has landed. The user has had no
    chance to look at the result, so their code must not yet run outside a sandbox.
    """
    landing = Landing(session=worker.session, node=worker.node)
    try:
        outcome = read_outcome()  # First, so that the tip of a finished worker is its last.
        try:
            work = collect.fetch(worker)
        except OrcaError as error:
            if not NOTHING_TO_COLLECT.matches(error):
                raise
            # Its branch is gone, so an earlier landing may have got as far as the cleanup.
            landing.into = cleanup(worker, True, None).merged_into
            if landing.into is None:
                raise
            landing.state = "already_merged"
        else:
            _Lander(worker, work, options, landing, send, unreviewed).run(outcome)
            with suppress(OrcaError):  # The work has landed, whether or not the journal says so.
                worker.connection.call(NoteLanding(work.job_id, work.tip or "", landing.into or ""))
    except (OrcaError, OSError) as error:
        landing.problem = as_problem(error)
    return landing


def clean_up_after(worker: WorkerHandle, options: LandOptions, landing: Landing) -> None:
    """Remove a worker that `land` has landed, and add the result to `landing`."""
    if options.keep or landing.problem:
        return
    try:
        landing.cleanup = cleanup(worker, False, None)
    except (OrcaError, OSError) as error:
        landing.problem = as_problem(error)


def as_problem(error: Exception) -> LandingProblem:
    cause = failures.explain(error)
    return LandingProblem(cause.code, printable(cause.message), printable(cause.hint))


class _Lander:
    """Gets one worker's collected tip into the target, and fills in `landing` as it goes."""

    def __init__(
        self,
        worker: WorkerHandle,
        work: Work,
        options: LandOptions,
        landing: Landing,
        send: Callable[[str], object],
        unreviewed: Sequence[str],
    ) -> None:
        assert work.tip is not None
        self._worker = worker
        self._work = work
        self._tip = work.tip
        self._options = options
        self._landing = landing
        self._send = send
        self._unreviewed = unreviewed
        self._checkout: Checkout = worker.checkout(work)
        trusted = not (work.sandboxed or unreviewed)
        self._target = TargetBranch(self._checkout, options.into, trusted=trusted)
        if unreviewed:
            if user_hooks.find_hook(self._checkout, "commit-msg"):
                landing.warnings.append(
                    "your commit-msg hook was not run, as it could run a sandboxed worker's code"
                )
            self._checkout = user_hooks.without_hooks(self._checkout)
        self._git = self._checkout.git
        self._ref = merged.landing_ref(work.node, work.session, work.tip)
        self._command = f"orca-ctl land {work.session}"
        landing.into = path_as_text(self._target.name)
        landing.sandboxed = work.sandboxed
        landing.warnings += work.warnings

    def run(self, outcome: Outcome | None) -> None:
        with locks.locked(f"{self._checkout.orchestration_dir}/land.lock", _LOCK_SECONDS):
            old = self._target.tip()
            if outcome and self._work.commits_ahead and self._holds_tip(old):
                self._landing.state, self._landing.commit = "already_merged", old
                return
            self._require_finished(outcome)
            self._require_confined_checks()
            try:
                for _ in range(_MERGE_TRIES):
                    if self._land_on(old):
                        return
                    old = self._target.tip()
            finally:
                if self._landing.state == "landed" or self._holds_tip(self._target.tip()):
                    self._forget_unfixed_tips()
                else:
                    self._git(*NO_HOOKS, "update-ref", "-d", self._ref)
        raise TARGET_MOVED(
            f"{self._landing.into} moved {_MERGE_TRIES} times while the merge was being verified",
            f"When it is at rest: {self._command}",
        )

    def _holds_tip(self, target: str) -> bool:
        return is_ancestor(self._git, self._tip, target) or self._tip in self._landed_tips(target)

    def _landed_tips(self, target: str) -> list[str]:
        """Return the tips of this worker's that `target` has as a squash or as copied commits."""
        made = merged.landings(self._git, self._work.node, self._work.session)
        return [tip for tip, commit in made.items() if is_ancestor(self._git, commit, target)]

    def _require_finished(self, outcome: Outcome | None) -> None:
        work, name = self._work, self._work.session
        if outcome is None:
            raise NOT_FINISHED(
                f"{name} is still at work", f"orca-ctl wait {name} && {self._command}"
            )
        if outcome not in ("done", "idle", "stopped"):
            raise NOT_FINISHED(
                f"{name} has not finished its work ({outcome.replace('_', ' ')})",
                f"See why with `orca-ctl status {name}`. To take its commits as they are, run "
                f"`orca-ctl collect {name}` and merge by hand.",
            )
        uncommitted = some_of([line[3:] for line in work.uncommitted])
        if not work.commits_ahead:
            edits = f", but has edited {uncommitted}" if uncommitted else ""
            raise NOTHING_TO_LAND(
                f"{name} has committed nothing{edits}",
                f"Ask it to with `orca-ctl send {name}`, or remove it: orca-ctl cleanup {name}",
            )
        if uncommitted:
            self._landing.warnings.append(f"these uncommitted files do not land: {uncommitted}")

    def _require_confined_checks(self) -> None:
        if self._unreviewed and self._work.verify_cmds and not self._work.sandboxed:
            raise CHECK_NOT_SANDBOXED(
                f"its verify commands would run the code of {some_of([*self._unreviewed])} "
                "outside a sandbox",
                f"Once you trust what has landed: {self._command}",
            )

    def _unfixed_ref(self, tip: str) -> str:
        """Return the ref that keeps a tip which we have asked the agent to rewrite."""
        work = self._work
        return rescue_ref(work.node, work.session, f"unfixed-{work.job_id[-8:]}", tip)

    def _forget_unfixed_tips(self) -> None:
        pattern = self._unfixed_ref("*")
        for ref in self._git.refs_in(os.path.dirname(pattern), "%(refname)", pattern):
            self._git(*NO_HOOKS, "update-ref", "-d", ref)

    def _land_on(self, old: str) -> bool:
        """Merge into `old`, verify, and move the target. Return False if it was no longer there."""
        landing = self._landing
        merge = Merge(self._checkout, old, self._tip, self._left_out(old))
        if merge.changes_nothing():
            name = self._work.session
            raise NOTHING_TO_LAND(
                f"the commits of {name} add up to no change", f"Remove it: orca-ctl cleanup {name}"
            )
        tree = self._merged_tree(merge, old)
        if tree == tree_of(self._git, old):  # It was squashed or cherry-picked by hand.
            self._git.keep(self._ref, old)
            landing.state, landing.commit = "already_merged", old
            return True
        self._target.require_room(old, tree)
        new = merge.commit(
            tree,
            branch=self._target.name,
            name=self._work.remote_branch,
            squash=self._options.squash,
        )
        self._git.keep(self._ref, new)
        self._verify(merge, old, new)
        if not self._target.move(old, new, f"orca-ctl land {self._work.session}"):
            self._worker.connection.notify(f"{landing.into} has moved: merging again")
            return False
        landing.state, landing.commit = "landed", new
        if merge.foreign_bases and (missing := merge.count_left_out(self._landed_tips(old))):
            landing.warnings.append(
                f"only the worker's own commits landed: {landing.into} still lacks {missing} of "
                "the commits that it started from"
            )
        landing.warnings += self._target.after_move(old, new)
        return True

    def _left_out(self, target: str) -> list[str]:
        """Return the commits whose history is not this worker's to land."""
        base, upstream = self._work.base_sha, self._target.upstream_tip()
        # If the target is only behind its upstream, the base may come along, as in a `git pull`.
        is_upstream = upstream is not None and is_ancestor(self._git, base, upstream)
        return [*([] if is_upstream else [base]), *self._landed_tips(target)]

    def _merged_tree(self, merge: Merge, old: str) -> str:
        if secret := self._work.committed_copies:
            error = MERGE_CONFLICT(
                f"its commits hold {some_of(secret)}. Files that were copied into the worktree "
                "must be in no commit, not even an earlier one"
            )
            raise self._hand_back(error, merge, old)
        if copy := merge.snapshot_copy(self._work.base_sha):
            error = MERGE_CONFLICT(
                f"the commit {copy[:10]} carries the uncommitted files that the worker started "
                "with, and those must not land"
            )
            raise self._hand_back(error, merge, old, undo_snapshot=True)
        try:
            return merge.tree()
        except MergeConflictError as conflict:
            # The worker may have built on a file of the user's that is not committed yet.
            self._target.require_unedited(conflict.paths)
            self._landing.conflicts = [path_as_text(path) for path in conflict.paths[:100]]
            where = f" in {some_of(conflict.paths)}" if conflict.paths else f": {conflict.report}"
            error = MERGE_CONFLICT(f"it conflicts with {self._landing.into}{where}")
            raise self._hand_back(error, merge, old) from conflict

    def _verify(self, merge: Merge, old: str, new: str) -> None:
        landing = self._landing
        if not self._work.verify_cmds:
            return
        if new != self._tip:
            landing.warnings += self._send_merge(old, self._ref)
        verified = collect.verify(self._worker, self._work, new, self._options.timeout_seconds)
        landing.verified, landing.verification = verified.passed, verified.results
        landing.warnings += verified.warnings
        if not verified.passed:
            error = VERIFY_FAILED(f"{verified.failure} on the merge into {landing.into}")
            raise self._hand_back(error, merge, old)

    def _send_merge(self, old: str, ref: str) -> list[str]:
        worker = self._worker
        return send_merge(worker.connection, worker.checkout(self._work), self._work, old, ref)

    def _hand_back(
        self, error: OrcaError, merge: Merge, old: str, *, undo_snapshot: bool = False
    ) -> OrcaError:
        """With `fix`, ask the agent to put `error` right. Return `error` with the next step."""
        name, landing = self._work.session, self._landing
        error.hint = f"Have the worker fix it: {self._command} --fix"
        if not self._options.fix:
            return error
        start = merge.foreign_bases[0] if merge.foreign_bases else None
        snapshot = self._work.base_sha if undo_snapshot else None
        secrets = self._work.committed_copies
        try:
            self._send_merge(old, self._target.ref)
            self._send(fix_request(landing, error.message, old, start, snapshot, secrets))
        except OrcaError as failure:
            if AGENT_NOT_LISTENING.matches(failure):
                error.message += f"; {failure.message}"
                error.hint = (
                    f"Fix it yourself with `orca-ctl run --in {name}`, where {landing.into} is "
                    f"{old[:10]}. Or restart its agent: orca-ctl spawn {name} --resume && "
                    f"orca-ctl wait {name} && {self._command} --fix"
                )
            else:
                error.message += f". It was not sent to the worker: {failure.message}"
                error.hint = failure.hint or f"Try again: {self._command} --fix"
        else:
            self._git.keep(self._unfixed_ref(self._tip), self._tip)
            landing.fix_sent = True
            error.hint = f"orca-ctl wait {name} && {self._command}"
        return error
