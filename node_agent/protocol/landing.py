"""Landing a worker's commits in a branch of the PM's."""

from typing import Annotated, Literal

from msgspec import Struct, structs

from node_agent.protocol.delivery import VERIFY_SECONDS, Cleanup, Verification
from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.options import Option
from node_agent.protocol.repos import TRANSFER_SECONDS, Repo, Sha
from node_agent.protocol.trees import PmCheckout

MERGE_CONFLICT = Code("MERGE_CONFLICT", Exit.REFUSED, "The worker's commits do not merge.")
VERIFY_FAILED = Code("VERIFY_FAILED", Exit.REFUSED, "A verify command failed on the merged commit.")
NOTHING_TO_LAND = Code("NOTHING_TO_LAND", Exit.REFUSED, "The worker has committed nothing.")
CHECKOUT_IN_THE_WAY = Code(
    "CHECKOUT_IN_THE_WAY",
    Exit.REFUSED,
    "Landing would overwrite your uncommitted files, or disturb a merge or rebase of yours.",
)
COMMIT_REFUSED = Code(
    "COMMIT_REFUSED", Exit.REFUSED, "Your identity, signing key or commit-msg hook failed."
)
CHECK_NOT_SANDBOXED = Code(
    "CHECK_NOT_SANDBOXED",
    Exit.REFUSED,
    "The worker's checks have no sandbox, and would run what a sandboxed worker has just landed.",
)
TARGET_MOVED = Code(
    "TARGET_MOVED", Exit.REFUSED, "The target branch moved each time that the merge was verified."
)


class LandOptions(Struct, kw_only=True):
    into: Annotated[
        str | None, Option("--into BRANCH", "The target, if not the current branch.")
    ] = None
    squash: Annotated[bool, Option("--squash", "Make one commit of each worker's work.")] = False
    keep: Annotated[bool, Option("--keep", "Do not clean up the workers that land.")] = False
    fix: Annotated[
        bool, Option("--fix", "Send a conflict or a failed check back to the agent.")
    ] = False
    timeout_seconds: Annotated[
        float, Option("--timeout SECONDS", "The limit for each verify command.", minimum=1)
    ] = VERIFY_SECONDS
    local_project: Annotated[
        str | None,
        Option("--local-project DIR", "The repository, if not the one it was spawned from."),
    ] = None


class LandingProblem(Struct):
    """An error that concerns one worker, and did not stop the others."""

    code: str
    message: str
    hint: str = ""


class Landing(Struct, kw_only=True):
    """What became of one worker. `kept` means that the target does not have its work."""

    session: str
    node: str | None = None
    state: Literal["landed", "already_merged", "kept"] = "kept"
    into: str | None = None
    # The target's tip once it had this work.
    commit: Sha | None = None
    # None if nothing was verified.
    verified: bool | None = None
    verification: list[Verification] = []
    conflicts: list[str] = []
    # Why it was kept, or why it could not be cleaned up after it had landed.
    problem: LandingProblem | None = None
    # The worker was sandboxed.
    sandboxed: bool = False
    # The conflict or the failure was sent back to its agent.
    fix_sent: bool = False
    cleanup: Cleanup | None = None
    warnings: list[str] = []


class Landings(Struct):
    """The workers, in the order in which they were tried."""

    workers: list[Landing]

    @property
    def exit_code(self) -> int:
        return Exit.REFUSED if any(worker.problem for worker in self.workers) else Exit.OK


class Stage(Request[list[str]], tag="landing.stage", kw_only=True):
    """Get ready to check out `repo.base_sha`, which is `target` or a merge into it.

    The node asks for what it lacks with BASE_MISSING or TREE_INCOMPLETE. It replies with warnings.
    """

    session: str
    repo: Repo
    target: Sha
    pm_checkout: PmCheckout

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS

    def to_supply(self, *, sandboxed: bool) -> Repo:
        """Return the commit whose submodules and LFS objects may be fetched from their servers.

        A sandboxed worker must not choose the URLs that are fetched with the user's credentials.
        Its own submodule commits and LFS objects come from its repository.
        """
        return structs.replace(self.repo, base_sha=self.target) if sandboxed else self.repo


class DropRescueRefs(Request[None], tag="landing.drop_rescue_refs"):
    """Delete these rescue refs in the clone at `root`, if they still point to these commits."""

    root: str
    refs: dict[str, Sha]
