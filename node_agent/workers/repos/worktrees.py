"""A worker's worktree and branch: made, checked, and unmade after a spawn that failed.

What is ours is known without a journal. The directory's name ends as the job's id does,
and the branch's first reflog entry holds the whole of it.
"""

import os
import stat
from collections.abc import Sequence

import msgspec

from node_agent.protocol.errors import USAGE
from node_agent.protocol.repos import BRANCH_EXISTS, NOT_ISOLATED, TRANSFER_SECONDS
from node_agent.system.store import durable, letter_case
from node_agent.system.store.removing import remove_what_we_can
from node_agent.system.tools import git_filters
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git
from node_agent.workers.repos import clones

CONTEXT_DIR = ".orca-worker"
_NESTED_WORKTREES = ".orca-worktrees"
CODEX_RULES = ".codex/rules/orca-worker.rules"
_EXCLUDED = (
    f"/{CONTEXT_DIR}/",
    f"/{CODEX_RULES}",
    f"/{_NESTED_WORKTREES}/",
    "/.claude/agent-sessions/",
)


class Worktree(msgspec.Struct):
    """A worker's worktree. It is stored before it is made, so that `undo` works after any kill."""

    root: str
    common_dir: str
    path: str
    branch: str
    base_ref: str
    base_sha: str
    job_id: str

    @property
    def clone(self) -> Checkout:
        return Checkout(self.root, self.common_dir)

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def context_dir(self) -> str:
        return f"{self.path}/{CONTEXT_DIR}"

    @property
    def git_dir(self) -> str:
        return f"{self.common_dir}/worktrees/{os.path.basename(self.path)}"

    def git(self, **env: str) -> Git:
        """Return git for this worktree, even if the worker has removed or replaced `.git`."""
        directory = self.path if os.path.isdir(self.path) else self.git_dir
        env = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.path, **env}
        return Git(directory, env=env, inherited=git_filters.saved_environment(self.git_dir))


def plan(
    clone: Checkout, *, branch: str, base_ref: str, base_sha: str, session: str, job_id: str
) -> Worktree:
    """Choose the place, and change nothing. `branch` is the whole name, `node-<node>/...`."""
    check_branch_name(clone, branch)
    # Beside the clone where possible: inside it, `git clean -ffdx` would wipe every worker.
    beside = os.access(os.path.dirname(clone.root), os.W_OK)
    parent = f"{clone.root}.worktrees" if beside else f"{clone.root}/{_NESTED_WORKTREES}"
    path = f"{os.path.realpath(parent)}/{session}-{job_id[-8:]}"
    return Worktree(clone.root, clone.common_dir, path, branch, base_ref, base_sha, job_id)


def check_branch_name(clone: Checkout, branch: str) -> None:
    if clone.git.ask("check-ref-format", f"refs/heads/{branch}") is None:
        raise USAGE(
            f"{branch!r} cannot be a git branch's name", "Leave out spaces, `..` and ~ ^ : ? * [ \\"
        )


def create(worktree: Worktree) -> None:
    """Make the branch, the worktree and its empty context directory. After a failure, `undo`.

    No filter or hook runs: `populate` and `git_hooks` see to those.
    """
    git = Git(worktree.root, worktree.job_id)
    with clones.locked(worktree.clone):
        refuse_taken_branches(git, [worktree.branch], worktree.common_dir)
        exclude(worktree.common_dir, _EXCLUDED)
        creation = ("--create-reflog", "-m", _signature(worktree))
        git(*NO_HOOKS, "update-ref", *creation, worktree.ref, worktree.base_sha, "")
        git(*NO_HOOKS, "worktree", "add", "--no-checkout", worktree.path, worktree.branch)
    # Writing the files is the slow part, and needs no lock.
    check_out(Git(worktree.path, worktree.job_id), "--force")
    durable.make_directories(worktree.context_dir)


def check_out(git: Git, *arguments: str) -> None:
    """Run `git checkout` so that it writes files as they are stored, and runs no hook."""
    checkout = ("checkout", "--quiet", "--no-recurse-submodules", *arguments)
    git(*git_filters.without_user_programs(git), *checkout, timeout=TRANSFER_SECONDS)


def check_isolation(worktree: Worktree, *, at_base: bool = True) -> None:
    """Check the directory, repository and branch; and the commit, unless work has begun."""
    questions = ("--show-toplevel", "--absolute-git-dir", "HEAD", "--symbolic-full-name", "HEAD")
    done = Git(worktree.path).attempt("rev-parse", *questions)
    hint = "See whether `setup_command` or a post-checkout hook commits or switches branch."
    if done.exit_code:
        raise NOT_ISOLATED(f"{worktree.path} is not a worktree: {done.stderr_text}", hint)
    top, git_dir, head, ref = done.text.split("\n")
    for what, found, wanted in (
        ("directory", top, worktree.path),
        ("git directory", git_dir, worktree.git_dir),
        ("branch", ref, worktree.ref),
        ("HEAD", head, worktree.base_sha if at_base else head),
    ):
        if found != wanted:
            raise NOT_ISOLATED(f"the worktree's {what} is {found}, and should be {wanted}", hint)


def undo(worktree: Worktree) -> None:
    """Remove what `create` made for a worker that never started. Safe to repeat.

    A branch that has moved since holds somebody's commits, and stays.
    """
    # What a container's root has left there must not keep the name and the lease taken.
    remove_what_we_can(worktree.path, lambda _path, _reason: None)
    if not os.path.isdir(worktree.common_dir):
        return
    git = Git(worktree.root)
    with clones.locked(worktree.clone):
        # `git worktree prune` would also forget other people's worktrees on unmounted disks.
        durable.remove_tree(worktree.git_dir)
        unmoved = git.commit(worktree.ref) == worktree.base_sha
        if unmoved and _signature(worktree) in git.reflog(worktree.ref, "%gs"):
            git(*NO_HOOKS, "update-ref", "-d", worktree.ref, worktree.base_sha)


def _signature(worktree: Worktree) -> str:
    return f"orca-fleet: created for {worktree.job_id}"


def refuse_taken_branches(git: Git, branches: list[str], common_dir: str) -> None:
    """Raise if any of these branches, which all start with `node-<node>/`, cannot be made."""
    fold = str.casefold if letter_case.is_ignored_in(common_dir) else str
    wanted = [fold(f"{branch}/") for branch in branches]
    # git cannot hold both `a` and `a/b`.
    siblings = f"refs/heads/{branches[0].partition('/')[0]}"
    for taken in git("for-each-ref", "--format=%(refname:lstrip=2)", siblings).splitlines():
        theirs = fold(f"{taken}/")
        if any(theirs.startswith(ours) or ours.startswith(theirs) for ours in wanted):
            raise BRANCH_EXISTS(
                f"{git.directory} already has the branch {taken}",
                "Choose another --branch, or run `orca-ctl cleanup` on the worker that has it.",
            )


def exclude(common_dir: str, rules: Sequence[str]) -> None:
    """Add ignore rules to the clone's `info/exclude`. Hold the clone's lock."""
    path = os.path.realpath(f"{common_dir}/info/exclude")
    try:
        with open(path, "rb") as file:
            written, mode = file.read(), stat.S_IMODE(os.fstat(file.fileno()).st_mode)
    except FileNotFoundError:
        written, mode = b"", 0o644
    lines = written.splitlines()
    if missing := [rule.encode() for rule in rules if rule.encode() not in lines]:
        durable.write_file(path, b"\n".join([*lines, *missing, b""]), mode=mode)
