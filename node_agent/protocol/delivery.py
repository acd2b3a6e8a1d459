"""Bringing a worker's work home, and removing the worker once that is done."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.repos import TRANSFER_SECONDS, Sha

NOT_A_WORKER = Code("NOT_A_WORKER", Exit.REFUSED, "The session is a job, and has no worktree.")
NOT_STARTED = Code("NOT_STARTED", Exit.REFUSED, "The worker's spawn has not finished.")
NOTHING_TO_COLLECT = Code("NOTHING_TO_COLLECT", Exit.REFUSED, "The worker's branch is gone.")
NOT_FINISHED = Code("NOT_FINISHED", Exit.REFUSED, "Nothing shows that the worker has finished.")
WORKTREE_IN_USE = Code(
    "WORKTREE_IN_USE", Exit.REFUSED, "Other work runs in the worktree, or has moved or locked it."
)
RESCUE_FAILED = Code(
    "RESCUE_FAILED", Exit.PRECONDITION, "Work could not be put in safety, so nothing was deleted."
)
CLEANUP_INCOMPLETE = Code(
    "CLEANUP_INCOMPLETE", Exit.UNCERTAIN, "The work is safe, but only part of the rest is removed."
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
    """What git says of a worker. The lists are cut short; the counts are not."""

    node: str
    session: str
    job_id: str
    spawn_id: str
    remote_branch: str
    worktree: str
    base_sha: Sha
    started_at: float
    # None once the branch is gone.
    tip: Sha | None = None
    commits_ahead: int = 0
    commits: list[Commit] = []
    diffstat: str = ""
    # None if git could not tell.
    dirty_files: int | None = None
    uncommitted: list[str] = []
    warnings: list[str] = []


class Inspect(Request[Work], tag="delivery.inspect"):
    read_only = True

    session: str


class SendRefs(Request[None], tag="delivery.send_refs"):
    """Stream a bundle of the worker's branch or rescue refs as Data frames, less what we `have`."""

    read_only = True

    session: str
    refs: list[str]
    have: list[Sha]

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class Verification(Struct):
    """`output` keeps its head and its tail."""

    command: str
    exit_code: int
    timed_out: bool
    seconds: float
    output: str


class Verify(Request[list[Verification]], tag="delivery.verify"):
    """Run each command given at spawn, in the worktree. The limit is for each."""

    session: str
    timeout_seconds: Annotated[float, Meta(gt=0)] = VERIFY_SECONDS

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
    warnings: list[str] = []


class Rescue(Request[Cleanup], tag="delivery.rescue", kw_only=True):
    """The first half of a cleanup: stop the worker, and put its work under refs. Deletes nothing.

    The PM `holds` some commits already, and may have seen a `pull_request` that the node cannot.
    """

    session: str
    job_id: str
    dry_run: bool = False
    forced_reason: str | None = None
    holds: list[Sha] = []
    pull_request: PullRequest | None = None

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class Remove(Request[Cleanup], tag="delivery.remove"):
    """The second half, once the rescue refs with these SHAs have been `fetched`."""

    session: str
    job_id: str
    fetched: list[Sha]

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS
