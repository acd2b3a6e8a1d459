"""The PM's side of `collect` and `cleanup`: fetching a worker's commits, and its ledger entry."""

import os
import time
from contextlib import suppress
from functools import cached_property

from msgspec.structs import asdict, replace

from controller import config, repository
from controller.link.connection import Connection
from controller.repository.fetching import Fetcher
from controller.repository.merge_hint import merge_command
from controller.state import ledger
from node_agent.protocol.delivery import (
    KEPT_DAYS,
    NOT_A_WORKER,
    NOT_FINISHED,
    NOTHING_TO_COLLECT,
    RESCUE_FAILED,
    Cleanup,
    Inspect,
    Remove,
    Rescue,
    SubmoduleWork,
    Verification,
    Verified,
    Verify,
    Work,
)
from node_agent.protocol.errors import TOOL_FAILED, UNREACHABLE, USAGE, Exit, OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION, check_session
from node_agent.protocol.repos import NO_REPOSITORY, rescue_ref
from node_agent.system import failures
from node_agent.system.store import durable
from node_agent.system.tools.git import Checkout

_COLLECT_TRIES = 3


class Collected(Work, kw_only=True):
    """`ref` is the PM's copy of the branch. `verified` is about `tip`, or None if not asked."""

    ref: str
    changed: bool
    # The shell command that brings the work into the PM's current branch.
    merge_command: str = ""
    verified: bool | None = None
    verification: list[Verification] = []


class _Forced(durable.Record, kw_only=True):
    at_epoch: int
    cleanup: Cleanup


class Delivery:
    """One worker, and the repository on the PM that its work belongs in."""

    def __init__(self, connection: Connection, session: str, local_project: str | None) -> None:
        check_session(session, new=False)
        self._connection = connection
        self._node = connection.endpoint.name
        self._session = session
        self._local_project = local_project

    def collect(self) -> Collected:
        for _ in range(_COLLECT_TRIES):
            work = self._connection.call(Inspect(self._session))
            if work.tip is None:
                raise NOTHING_TO_COLLECT(
                    f"{self._node} no longer has the branch {work.remote_branch}",
                    "If it was cleaned up, see: git for-each-ref refs/orca/rescue",
                )
            home = self._home(work)
            # A running worker may amend its commit between our look and the bundle.
            fetcher = Fetcher(self._connection, work, home)
            if fetcher.fetch_refs({f"refs/heads/{work.remote_branch}": work.tip}):
                # Before the ref moves, so that an interrupted collect leaves nothing half there.
                submodules = fetcher.fetch_contents([work.tip])
                work.warnings += _warnings(work, fetcher, submodules)
                ref, changed = _collected_ref(work), _advance(home, work, work.tip)
                merge = merge_command(home, ref, work.base_sha)
                return Collected(**asdict(work), ref=ref, changed=changed, merge_command=merge)
        raise TOOL_FAILED(f"{work.remote_branch} keeps being rewritten", "Try again.")

    def verify(self, work: Work, commit: str, timeout_seconds: float) -> Verified:
        """Run the worker's verify commands on exactly `commit`, which its node must have."""
        home = self._home(work)
        project = repository.Repository(home.root, home.common_dir).project(
            config.entry(self._node)
        )
        return self._connection.call(
            Verify(self._session, commit, timeout_seconds, project.setup_command)
        )

    def cleanup(self, dry_run: bool, forced_reason: str | None) -> Cleanup:
        if forced_reason is not None and not forced_reason.strip():
            raise USAGE("--force-with-reason needs a reason")
        try:
            work = self._inspect(twice=forced_reason is not None)
        except OrcaError as error:
            return self._drop(error, dry_run, forced_reason)
        work = self._by_name(work)
        request = Rescue(
            session=self._session, job_id=work.job_id, dry_run=dry_run, forced_reason=forced_reason
        )
        outcome = self._rescue(work, request)
        if dry_run:
            return outcome
        if outcome.state != "already_cleaned":
            warnings = self._fetch_rescued(work, outcome)
            fetched = [rescued.sha for rescued in outcome.rescue_refs if rescued.sha]
            outcome = self._connection.call(Remove(self._session, work.job_id, fetched))
            outcome.warnings += warnings
        elif self._entry:  # Another controller did it, and the refs went there.
            self._fetch_rescued(work, outcome)
        self._close_entry(outcome)
        return outcome

    def _by_name(self, work: Work) -> Work:
        """Go on from a job id to the worker's name, under which its ledger entry and lock are.

        After a resume the worktree has a later job. If the name has passed to another worktree,
        the id stays, so that the new worker is left alone.
        """
        if self._session != work.session:
            latest = self._connection.call(Inspect(work.session))
            if latest.worktree == work.worktree:
                self._session = work.session
                return latest
        return work

    def _inspect(self, twice: bool) -> Work:
        """Force gives up on a node that is gone, which one dropped link does not show."""
        try:
            return self._connection.call(Inspect(self._session))
        except OrcaError as error:
            if not (twice and UNREACHABLE.matches(error)):
                raise
        return self._connection.call(Inspect(self._session))

    @cached_property
    def _entry(self) -> ledger.Entry | None:
        found = ledger.entries(self._node, self._session)
        if not found and (here := repository.find(self._local_project)):
            ledger.enrol(here.common_dir)
            return ledger.entry_in(here.common_dir, self._node, self._session)
        return found[0] if found else None

    def _home(self, work: Work) -> Checkout:
        entry = self._entry
        if entry and entry.remote_branch == work.remote_branch and not self._local_project:
            home = _checkout_of(entry.common_dir)
        else:
            home = repository.require(self._local_project)
        if home.git.commit(work.base_sha) is None:
            raise NO_REPOSITORY(
                f"{home.root} does not have {work.base_sha[:12]}, where {self._session} began",
                "Run this in the worker's own repository, after `git fetch`.",
            )
        return home

    def _rescue(self, work: Work, request: Rescue) -> Cleanup:
        try:
            home = self._home(work)
        except OrcaError as error:
            # It is needed only if something turns out to need rescuing.
            if self._local_project or not NO_REPOSITORY.matches(error):
                raise
            return self._connection.call(request)
        request.holds = list(filter(None, [home.git.commit(_collected_ref(work))]))
        try:
            return self._connection.call(request)
        except OrcaError as error:
            if not NOT_FINISHED.matches(error) or error.details["pr_state"] != "unknown":
                raise
        from node_agent.system.tools import gh

        # A node often has no gh, or no right to see pull requests, where the PM has.
        commits = [commit.sha for commit in work.commits]
        found = gh.pull_request(home.root, work.remote_branch, commits, work.started_at)
        return self._connection.call(replace(request, pull_request=found))

    def _fetch_rescued(self, work: Work, outcome: Cleanup) -> list[str]:
        """Fetch the rescue refs and all that they point to. Return warnings."""
        wanted = {rescued.ref: rescued.sha for rescued in outcome.rescue_refs if rescued.sha}
        try:
            home = self._home(work)
        except OrcaError as error:
            if wanted:
                raise self._not_rescued(error) from error
            return []
        fetcher = Fetcher(self._connection, work, home)
        try:
            if not fetcher.fetch_refs(wanted):
                raise TOOL_FAILED("the bundle did not hold them whole")
            for ref, sha in wanted.items():
                home.git.keep(ref, sha)
            # Release 0.1 may have collected the branch, and left its LFS objects behind.
            collected = filter(None, [home.git.commit(_collected_ref(work))])
            submodules = fetcher.fetch_contents([*wanted.values(), *collected])
            if fetcher.left_commits and not outcome.forced_reason:
                hint = f"To keep them only on the node, for {KEPT_DAYS} days: {self._force_command}"
                raise TOOL_FAILED(fetcher.left_commits[0], hint)
        except (OrcaError, OSError) as error:
            raise self._not_rescued(error) from error
        return _warnings(work, fetcher, submodules)

    def _not_rescued(self, error: Exception) -> OrcaError:
        cause = failures.explain(error)
        return RESCUE_FAILED(
            f"{self._session}'s work did not reach the PM: {cause.message}",
            f"It is stopped, and nothing was deleted. {cause.hint or 'Repeat the command.'}",
        )

    @property
    def _force_command(self) -> str:
        return f"orca-ctl cleanup {self._session} -n {self._node} --force-with-reason 'WHY'"

    def _drop(self, error: OrcaError, dry_run: bool, forced_reason: str | None) -> Cleanup:
        """The node is out of reach, or does not know this worker: only our entry can go."""
        lost = any(code.matches(error) for code in (UNREACHABLE, NO_SUCH_SESSION, NOT_A_WORKER))
        if not lost or self._entry is None or self._entry.is_being_sent():
            raise error
        if forced_reason is None:
            advice = f"{error.hint}\n" if error.exit_code == Exit.UNREACHABLE else ""
            error.hint = (
                f"{advice}If the worker is gone for good, drop its ledger entry: "
                f"{self._force_command}"
            )
            raise error
        outcome = Cleanup(
            node=self._node,
            session=self._session,
            state="planned" if dry_run else "dropped",
            because=f"forced: {forced_reason}",
            forced_reason=forced_reason,
            warnings=[f"nothing on {self._node} was stopped, rescued or removed: {error.message}"],
        )
        if not dry_run:
            self._close_entry(outcome)
        return outcome

    def _close_entry(self, outcome: Cleanup) -> None:
        if (entry := self._entry) is None:
            return
        if outcome.forced_reason:
            at = int(time.time())
            path = f"{entry.common_dir}/orchestration/forced-cleanups/{entry.session}-{at}.json"
            durable.write_json(path, _Forced(at_epoch=at, cleanup=outcome))
        with ledger.locked():
            # The name has been free since the worktree went, and may be a new spawn's by now.
            now = ledger.entry_in(entry.common_dir, self._node, entry.session)
            if now and now.operation_id == entry.operation_id and not now.is_being_sent():
                ledger.remove(now)


def _checkout_of(common_dir: str) -> Checkout:
    """Return the checkout to use: of this repository's worktrees, the one that we are in."""
    for place in (os.curdir, os.path.dirname(common_dir)):
        with suppress(OrcaError, OSError):
            if (found := repository.require(place)).common_dir == os.path.realpath(common_dir):
                return found
    return Checkout(common_dir, common_dir)


def _warnings(work: Work, fetcher: Fetcher, submodules: list[SubmoduleWork]) -> list[str]:
    unpushed = [
        f"the commits in the submodule {submodule.path} are not at its origin. They are in your "
        f"copy of it, under refs/orca/rescue/{work.node}/{work.session}/: push them from there"
        for submodule in submodules
        if not submodule.is_pushed
    ]
    return [*fetcher.left_commits, *fetcher.left_objects, *unpushed]


def _collected_ref(work: Work) -> str:
    """Not under refs/heads, where moving it could undo commits that the PM has made on it."""
    return f"refs/remotes/{work.remote_branch}"


def _advance(home: Checkout, work: Work, tip: str) -> bool:
    ref = _collected_ref(work)
    earlier = home.git.commit(ref)
    if earlier == tip:
        return False
    # After a cleanup, this ref may be all that is left of an earlier worker on the same branch.
    others = (tip, f"--exclude={ref}", "--all")
    if earlier and home.git("rev-list", "--max-count=1", earlier, "--not", *others):
        saved = rescue_ref(work.node, work.session, "collected", earlier)
        home.git.keep(saved, earlier)
        work.warnings.append(f"the branch was rewritten; what was collected before is at {saved}")
    home.git.keep(ref, tip)
    return True
