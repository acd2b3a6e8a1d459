"""Fetching a worker's commits to the PM, and removing the worker once that is done."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.repos import TRANSFER_SECONDS, Sha

NOT_A_WORKER = Code("NOT_A_WORKER", Exit.REFUSED, "The session is a job, and has no worktree.")
NOT_STARTED = Code("NOT_STARTED", Exit.REFUSED, "The worker is queued, or is still being spawned.")
NEVER_STARTED = Code(
    "NEVER_STARTED", Exit.REFUSED, "The worker was taken out of the queue, or could not start."
)
NOTHING_TO_COLLECT = Code("NOTHING_TO_COLLECT", Exit.REFUSED, "The worker's branch is gone.")
NOT_FINISHED = Code("NOT_FINISHED", Exit.REFUSED, "Nothing shows that the worker has finished.")
WORKTREE_IN_USE = Code(
    "WORKTREE_IN_USE", Exit.REFUSED, "Other work runs in the worktree, or has moved or locked it."
)
RESCUE_FAILED = Code(
    "RESCUE_FAILED",
    Exit.PRECONDITION,
    "The worker's work could not be saved, so nothing was deleted.",
)
CLEANUP_INCOMPLETE = Code(
    "CLEANUP_INCOMPLETE",
    Exit.UNCERTAIN,
    "The work is saved, but the worker was only partly removed.",
)

KEPT_DAYS = 14
VERIFY_SECONDS = 1800.0

PullRequestState = Literal["open", "merged", "closed", "none", "unknown"]


class PullRequest(Struct):
    """`problem` says why the state is unknown."""

    state: PullRequestState
    number: int | None = None
    url: str | None = None
    head_sha: Sha | None = None
    problem: str | None = None


class Commit(Struct):
    sha: str
    subject: str


class Work(Struct, kw_only=True):
    """A worker's commits and uncommitted files. The lists are cut short; the counts are not."""

    node: str
    session: str
    job_id: str
    spawn_id: str
    remote_branch: str
    worktree: str
    base_sha: Sha
    started_at: float
    # The node's clone, to which the worktree belongs.
    clone: str = ""
    verify_cmds: list[str] = []
    # Its code has run only in a sandbox so far.
    sandboxed: bool = False
    # None once the branch is gone, or if it cannot be read.
    tip: Sha | None = None
    # Why it cannot be read.
    git_problem: str | None = None
    commits_ahead: int = 0
    commits: list[Commit] = []
    diffstat: str = ""
    # Files such as `.env` that were copied from the PM, and that the worker has committed.
    committed_copies: list[str] = []
    # None if git could not tell.
    dirty_files: int | None = None
    uncommitted: list[str] = []
    warnings: list[str] = []


class Inspect(Request[Work], tag="delivery.inspect"):
    """Describe a worker's work. With `record_only`, leave out all that git would have to tell."""

    read_only = True

    session: str
    record_only: bool = False


class SendRefs(Request[None], tag="delivery.send_refs"):
    """Stream a bundle of the worker's branch or rescue refs as Data frames, less what we `have`."""

    read_only = True

    session: str
    refs: list[str]
    have: list[Sha]

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class SubmoduleWork(Struct, kw_only=True):
    """A submodule in which the worker has made, or moved to, other commits than `base`."""

    # The name of each submodule on the way to it, from the top repository.
    names: list[str]
    path: str
    git_dir: str
    url: str | None = None
    # None if the worker added the submodule.
    base: Sha | None = None
    # No one of these is in the history of another.
    commits: list[Sha] = []
    # The new commits that the parent's commits point to.
    linked: list[Sha] = []
    is_pushed: bool = True


class ListSubmodules(Request[list[SubmoduleWork]], tag="delivery.list_submodules"):
    """List those with new commits, as seen from the worker's branch and from `commits`."""

    read_only = True

    session: str
    commits: list[Sha]

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class SendSubmodule(Request[None], tag="delivery.send_submodule"):
    """Like SendRefs, for commits of the submodule whose repository is `git_dir`."""

    session: str
    git_dir: str
    commits: list[Sha]
    have: list[Sha]

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class SendLfsObjects(Request[None], tag="delivery.send_lfs_objects"):
    """Stream Git LFS objects of the clone, or of the submodule whose repository is `git_dir`."""

    read_only = True

    session: str
    git_dir: str | None
    oids: list[Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]]

    def deadline_seconds(self) -> float:
        return float("inf")


class ForgetUnstarted(Request[None], tag="delivery.forget_unstarted"):
    """Clean up a worker that never left the queue, so that it matches no glob any more."""

    session: str


class Verification(Struct):
    """`output` keeps its head and its tail."""

    command: str
    exit_code: int
    timed_out: bool
    seconds: float
    output: str


class Verified(Struct):
    """What the verify commands did on one commit."""

    commit: Sha
    results: list[Verification] = []
    warnings: list[str] = []
    finished_at: float = 0

    @property
    def passed(self) -> bool:
        return bool(self.results) and self.failure is None

    @property
    def failure(self) -> str | None:
        """The first command that failed, and how."""
        for result in self.results:
            if result.exit_code:
                how = "timed out" if result.timed_out else f"exited {result.exit_code}"
                return f"`{result.command[:200]}` {how}"
        return None


class Verify(Request[Verified], tag="delivery.verify"):
    """Run each command given at spawn on exactly `commit`. The time limit is for each."""

    session: str
    commit: Sha
    timeout_seconds: Annotated[float, Meta(gt=0)] = VERIFY_SECONDS
    # For a scratch checkout, if the worker's own does not hold just that commit.
    setup_command: str | None = None

    def deadline_seconds(self) -> float:
        return float("inf")


class RescueRef(Struct):
    """`sha` is None in a dry run, for edits that have yet to be made into a commit."""

    ref: str
    sha: Sha | None
    holds: str


class Cleanup(Struct, kw_only=True):
    """`planned` is a dry run; `dropped` means that only the PM's ledger entry was removed."""

    node: str
    session: str
    state: Literal["planned", "rescued", "cleaned", "already_cleaned", "dropped"]
    # Why it is allowed.
    because: str
    forced_reason: str | None = None
    was_running: bool = False
    worktree: str | None = None
    remote_branch: str | None = None
    rescue_refs: list[RescueRef] = []
    kept_directory: str | None = None
    kept_count: int = 0
    kept: list[str] = []
    # git could not read the worktree, so its files and branch stay until the user deletes them.
    kept_whole: bool = False
    # The PM's branch that has the worker's commits.
    merged_into: str | None = None
    # The PM's copy of the branch, if it was deleted because it is merged.
    removed_ref: str | None = None
    # The PM's copy of the branch, if it stays because it holds commits that are not merged.
    unmerged_ref: str | None = None
    discarded_ignored: bool = False
    warnings: list[str] = []


class Rescue(Request[Cleanup], tag="delivery.rescue", kw_only=True):
    """The first half of a cleanup: stop the worker, and put its work under refs. Deletes nothing.

    `holds` lists commits that the PM has. `pull_request` is one that the node may not see.
    """

    session: str
    job_id: str
    dry_run: bool = False
    forced_reason: str | None = None
    holds: list[Sha] = []
    pull_request: PullRequest | None = None
    # The PM's branch that has all the worker's commits, as the PM last saw them.
    merged_into: str | None = None
    # For a dry run's plan. It is `Remove` that discards.
    discard_ignored: bool = False

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class Remove(Request[Cleanup], tag="delivery.remove"):
    """The second half, once the rescue refs with these SHAs have been `fetched`."""

    session: str
    job_id: str
    fetched: list[Sha]
    discard_ignored: bool = False

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS
