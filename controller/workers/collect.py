"""The PM's side of `collect`: fetching a worker's branch, and having its node verify it."""

from msgspec.structs import asdict

from controller import config
from controller.repository.fetching import Fetcher
from controller.repository.merge_hint import merge_command
from controller.workers.handle import WorkerHandle
from node_agent.protocol.delivery import NOTHING_TO_COLLECT, Verification, Verified, Verify, Work
from node_agent.protocol.errors import TOOL_FAILED, Exit
from node_agent.protocol.repos import rescue_ref
from node_agent.system.tools.git import Checkout

_FETCH_TRIES = 3


class Collected(Work, kw_only=True):
    """`ref` is the PM's copy of the branch. `verified` is about `tip`, or None if not asked."""

    ref: str
    changed: bool
    # The shell command that brings the work into the PM's current branch.
    merge_command: str = ""
    verified: bool | None = None
    verification: list[Verification] = []

    def exit_code(self) -> int:
        """Return 1 if verification was asked for and did not pass."""
        return Exit.REFUSED if self.verified is False else Exit.OK


def collect(worker: WorkerHandle) -> Collected:
    """Do `fetch`, and say how the user can merge the branch."""
    done = fetch(worker)
    done.merge_command = merge_command(worker.checkout(done), done.ref, done.base_sha)
    return done


def fetch(worker: WorkerHandle) -> Collected:
    """Fetch the worker's branch into the PM's repository, and point `collected_ref` at its tip."""
    worker.start_finding_checkout()
    # A running worker may amend its commit after we have read the tip and before we fetch it.
    for _ in range(_FETCH_TRIES):
        work = worker.inspect()
        if work.git_problem:
            raise TOOL_FAILED(f"{work.remote_branch} cannot be collected: {work.git_problem}")
        if work.tip is None:
            raise NOTHING_TO_COLLECT(
                f"{worker.node} no longer has the branch {work.remote_branch}",
                "If it was cleaned up, what was not merged is in your repository: "
                f"git for-each-ref {collected_ref(work)} refs/orca/rescue",
            )
        checkout = worker.checkout(work)
        fetcher = Fetcher(worker.connection, work, checkout)
        if fetcher.fetch_refs({f"refs/heads/{work.remote_branch}": work.tip}):
            # Fetch these before the ref moves, so that an interrupted collect leaves no ref whose
            # LFS objects or submodule commits are missing.
            fetcher.fetch_contents([work.tip])
            work.warnings += fetcher.warnings()
            ref, changed = collected_ref(work), _move_collected_ref(checkout, work, work.tip)
            return Collected(**asdict(work), ref=ref, changed=changed)
    raise TOOL_FAILED(f"{work.remote_branch} keeps being rewritten", "Try again.")


def verify(worker: WorkerHandle, work: Work, commit: str, timeout_seconds: float) -> Verified:
    """Run the worker's verify commands on exactly `commit`, which its node must have."""
    setup = worker.checkout(work).setup_command(config.entry(worker.node))
    request = Verify(worker.session, commit, timeout_seconds, setup)
    return worker.connection.call(request)


def collected_ref(work: Work) -> str:
    """Return the PM's ref for the worker's branch.

    It is not under refs/heads, where moving it could undo commits that the PM has made on it.
    """
    return f"refs/remotes/{work.remote_branch}"


def _move_collected_ref(checkout: Checkout, work: Work, tip: str) -> bool:
    """Point the ref at `tip`, saving commits that only it reaches. Return whether it moved."""
    git, ref = checkout.git, collected_ref(work)
    earlier = git.ref(ref)
    if earlier == tip:
        return False
    # After a cleanup, this ref may be all that is left of an earlier worker on the same branch.
    others = (tip, f"--exclude={ref}", "--all")
    has_grown = any(commit.sha == earlier for commit in work.commits)
    if earlier and not has_grown and git("rev-list", "--max-count=1", earlier, "--not", *others):
        saved = rescue_ref(work.node, work.session, "collected", earlier)
        git.keep(saved, earlier)
        work.warnings.append(f"the branch was rewritten; what was collected before is at {saved}")
    git.keep(ref, tip)
    return True
