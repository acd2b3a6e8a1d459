"""Choosing the commit that a worker starts from, when `--from` or `--dirty` is given."""

from collections.abc import Collection
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec import Struct

from controller import config
from controller.link.connection import Connection
from controller.repository import Repository, pm_checkout
from controller.repository.snapshot_base import snapshots_in
from controller.repository.snapshotting import snapshot
from controller.state import ledger
from node_agent.protocol.errors import USAGE
from node_agent.protocol.spawn_options import SpawnOptions

if TYPE_CHECKING:
    from node_agent.protocol.delivery import Work


class StartPoint(Struct):
    sha: str
    # What the PM has that the commit lacks.
    warnings: list[str]
    # The commit, or one below it, holds the user's uncommitted files.
    has_snapshot: bool = False
    # It is a sandboxed worker's, whose code the setup command and the agent would run.
    needs_sandbox: bool = False


def choose(here: Repository, options: SpawnOptions, copied: Collection[str]) -> StartPoint | None:
    """Return the commit that the options ask for, or None for the tip of the base branch.

    `copied` are files that reach the worktree another way, and must be in no commit.
    """
    if options.start_from is None and not options.dirty:
        return None
    name = options.start_from or "HEAD"
    start = _named(here, name)
    is_head = start.sha == here.git.commit("HEAD")
    if options.dirty and not is_head:
        raise USAGE(
            f"--dirty adds your uncommitted files to HEAD, and --from {name} is another commit",
            "Leave one of them out, or check that commit out first.",
        )
    if options.dirty:
        start.sha, start.warnings = snapshot(here, start.sha, copied)
    elif is_head:
        start.warnings += pm_checkout.edits_left_out(here, copied)
    start.has_snapshot = bool(snapshots_in(here.git, start.sha, "--not", "--remotes=origin"))
    if start.has_snapshot and options.pr:
        raise USAGE(
            "--pr would publish the uncommitted files that the worker starts from",
            "Commit them and spawn with --from HEAD, or leave out --pr.",
        )
    return start


def _named(here: Repository, name: str) -> StartPoint:
    """Resolve `name`, which is anything that git takes for a commit, or a worker's session."""
    # git gives up, instead of answering "none", on some names such as `@{upstream}`.
    found = here.git.attempt("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
    sha = None if found.exit_code else found.text
    workers = [each for each in ledger.entries(session=name) if each.common_dir == here.common_dir]
    if not workers:
        if sha is None:
            _refuse_cleaned_up(here, name)
            raise USAGE(
                f"{name!r} is neither a commit in {here.root} nor one of its workers",
                "`git branch --all` and `orca-ctl status` list what --from takes."
                if here.git.commit("HEAD")
                else "Make a first commit.",
            )
        return StartPoint(sha, [])
    work = _collect(workers[0])
    assert work.tip is not None
    if sha not in (None, work.tip):
        raise USAGE(
            f"{name} is both a worker and a git ref, and they are at different commits",
            f"Use --from {work.remote_branch} for the worker, or --from {name}~0 for the ref.",
        )
    left_out = f"the worker starts from the commits of {name}, without its uncommitted files"
    warnings = [left_out] if work.dirty_files else []
    return StartPoint(work.tip, warnings, needs_sandbox=work.sandboxed)


def _refuse_cleaned_up(here: Repository, name: str) -> None:
    """Raise if `name` was a worker whose commits are now only under a rescue ref."""
    newest = ("--count=1", "--sort=-committerdate", "--format=%(refname)")
    if ref := here.git("for-each-ref", *newest, f"refs/orca/rescue/*/{name}/branch-*"):
        raise USAGE(f"{name} has been cleaned up", f"Start from its rescued commits: --from {ref}")


def _collect(worker: ledger.LedgerEntry) -> "Work":
    """Fetch a worker's commits from its node, which need not be the new worker's."""
    from controller.workers.collect import collect
    from controller.workers.handle import WorkerHandle

    name, node = worker.node, config.entry(worker.node)
    connection = Connection(config.endpoint(name, node), config.settings(name, node), None)
    with closing(connection):
        return collect(WorkerHandle(connection, worker.session, None))
