"""Running a worker's verify commands on exactly one commit.

The worker's own worktree is the fast place, since its dependencies are installed there. It serves
only while it holds that commit and nothing else. Otherwise the commands run in a scratch checkout.
"""

import os
import time
from contextlib import suppress

from msgspec import Struct

from node_agent.jobs import oneoff
from node_agent.jobs.registry import Job
from node_agent.protocol.delivery import VERIFY_SECONDS, Verification, Verified
from node_agent.protocol.dispatch import SETUP_SECONDS
from node_agent.protocol.errors import NOT_FOUND, OrcaError
from node_agent.system.context import Context
from node_agent.system.store import locks
from node_agent.system.store.text import as_displayed
from node_agent.workers.agents import secrets
from node_agent.workers.agents.key_mask import KeyMask
from node_agent.workers.listing import Worker
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import cleanups, copied_files, git_hooks
from node_agent.workers.repos.login_git import LoginGit
from node_agent.workers.repos.populate import Population
from node_agent.workers.repos.scratch_checkout import scratch_checkout
from node_agent.workers.repos.worktrees import Worktree
from node_agent.workers.results import verifications

_OUTPUT_CHARS = 8000
_STORED_CHARS = 4000
_LOCK_SECONDS = 3600


def verify_commit(
    job: Job,
    record: WorkerRecord,
    commit: str,
    context: Context,
    *,
    timeout: float = VERIFY_SECONDS,
    setup_command: str | None = None,
) -> Verified:
    """Run the verify commands on `commit`, which may be any in the clone, and store the result.

    `timeout` is for each command. `setup_command` prepares a scratch checkout, if one is needed.
    With no commands, nothing has passed and nothing is stored.
    """
    # From our own record: the worker can edit the copy in METADATA.json.
    commands, worktree = record.verify_cmds, record.worktree
    if not commands:
        return Verified(commit, warnings=["nothing was verified: the spawn had no --verify-cmd"])
    if worktree.clone.git.commit(commit) is None:
        raise NOT_FOUND(f"{worktree.root} has no commit {commit[:12]}", "Collect again.")
    with locks.locked(cleanups.verify_lock(record.session), _LOCK_SECONDS):
        run = _Run(worktree, commit, commands, timeout, context)
        verified = run.in_worktree(job) or run.in_scratch_checkout(setup_command)
        verified.finished_at = time.time()
        verifications.store(job, verified, _output_of_failure(job, verified, context))
    return verified


def _output_of_failure(job: Job, verified: Verified, context: Context) -> str | None:
    """Return the end of what the first failed command printed, as plain text without keys."""
    failed = next((result for result in verified.results if result.exit_code), None)
    if failed is None:
        return None
    text = KeyMask.for_jobs([job], context.settings).hide(failed.output)
    lines = (as_displayed(line.rstrip("\r").rpartition("\r")[2]) for line in text.split("\n"))
    text = "\n".join(lines).strip("\n")
    return text if len(text) <= _STORED_CHARS else f"…{text[-_STORED_CHARS:]}"


class _Files(Struct):
    """What can be seen of changes to a worktree that has one commit checked out."""

    # The latest change to a tracked file. It also shows an edit that was undone.
    changed_at_ns: int
    has_untracked: bool


class _Run:
    def __init__(
        self, worktree: Worktree, commit: str, commands: list[str], timeout: float, context: Context
    ) -> None:
        self._worktree = worktree
        self._commit = commit
        self._commands = commands
        self._timeout = timeout
        self._context = context

    def in_worktree(self, job: Job) -> Verified | None:
        """Return None unless the worktree held just the commit from start to end."""
        before = self._look()
        if before is None or before.has_untracked:
            return None
        was_at_work = Worker(job).holds_slot
        results = self._run_all(self._worktree)
        after = self._look()
        if after is None or after.changed_at_ns != before.changed_at_ns:
            return None
        # While the worker rests, new files can only be the commands' own output.
        if after.has_untracked and (was_at_work or Worker(job).holds_slot):
            return None
        return Verified(self._commit, results)

    def in_scratch_checkout(self, setup_command: str | None) -> Verified:
        context, commit = self._context, self._commit
        context.peer.note(f"the worktree differs from {commit[:10]}: using a fresh checkout of it")
        with scratch_checkout(self._worktree, commit) as tree:
            population = Population(tree, LoginGit(context))
            population.lay_out(commit)
            copied_files.copy_into(tree.path, self._worktree)
            population.before_setup()
            if setup_command and (setup := self._run(setup_command, tree, SETUP_SECONDS)).exit_code:
                return Verified(commit, [setup], warnings=["setup_command failed on this commit"])
            warnings = population.after_setup()
            warnings += git_hooks.run_post_checkout(tree, git_hooks.directory(tree), context)
            verified = Verified(commit, self._run_all(tree), warnings=warnings)
        if not verified.passed:
            verified.warnings.append(
                f"the worktree differs from {commit[:10]}, so the commands ran in a fresh "
                "checkout: it has no uncommitted files, and only setup_command's ignored ones"
            )
        return verified

    def _look(self) -> _Files | None:
        """Return None if HEAD or a tracked file differs from the commit, or if git cannot tell."""
        with suppress(OrcaError, OSError):
            git = self._worktree.git()
            if git.commit("HEAD") != self._commit:  # As for every merge. The rest can take long.
                return None
            shown = ("--porcelain", "-z", "--untracked-files=normal", "--ignore-submodules=none")
            changes = [line for line in git("status", *shown).split("\0") if line]
            entries = git("ls-files", "-z", "-v", "--recurse-submodules").split("\0")[:-1]
            # Any letter but H marks a file that is left out, or whose edits git does not look for.
            is_whole = all(entry.startswith("H") for entry in entries)
            is_edited = any(not line.startswith("??") for line in changes)
            if is_whole and not is_edited:
                paths = (f"{self._worktree.path}/{entry[2:]}" for entry in entries)
                latest = max((os.lstat(path).st_ctime_ns for path in paths), default=0)
                return _Files(latest, has_untracked=bool(changes))
        return None

    def _run_all(self, tree: Worktree) -> list[Verification]:
        return [self._run(command, tree, self._timeout) for command in self._commands]

    def _run(self, command: str, tree: Worktree, timeout: float) -> Verification:
        self._context.peer.note(f"running {command}")
        began = time.monotonic()
        ran = oneoff.run(
            tree.command(f"exec 2>&1; {command}"),
            tree.path,
            self._context,
            timeout=timeout,
            max_output_chars=_OUTPUT_CHARS,
        )
        seconds = round(time.monotonic() - began, 1)
        output = secrets.hide(copied_files.keys(self._worktree), ran.stderr + ran.stdout)
        return Verification(command, ran.exit_code, ran.timed_out, seconds, output)
