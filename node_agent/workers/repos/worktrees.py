"""A worker's worktree and branch: made, checked, and unmade after a spawn that failed.

It is a linked worktree of the node's clone or, for a sandboxed worker, a shared clone of it.
`Worktree` hides which: whatever runs in the tree is started through its `git` or `command`.

What is ours is known without a journal. The directory's name ends as the job's id does,
and the branch's first reflog entry holds the whole of it.
"""

import os
import re
import stat
from collections.abc import Sequence
from functools import partial

import msgspec

from node_agent.protocol.errors import USAGE
from node_agent.protocol.repos import BRANCH_EXISTS, NOT_ISOLATED, TRANSFER_SECONDS
from node_agent.protocol.run import Command
from node_agent.system.store import durable, letter_case, sandboxed_names
from node_agent.system.store.removing import remove_what_we_can
from node_agent.system.tools import git_filters
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git, Wrap, unconfined
from node_agent.workers.repos import clones, refs

CONTEXT_DIR = ".orca-worker"
_NESTED_WORKTREES = ".orca-worktrees"
CODEX_RULES = ".codex/rules/orca-worker.rules"
_EXCLUDED = (
    f"/{CONTEXT_DIR}/",
    f"/{CODEX_RULES}",
    f"/{_NESTED_WORKTREES}/",
    "/.claude/agent-sessions/",
)
# A shared clone breaks if the objects that it borrows are pruned. These refs keep them.
_PINS = ("base", "upstream", "imported")


class Worktree(msgspec.Struct, omit_defaults=True):
    """A worker's worktree. It is stored before it is made, so that `undo` works after any kill."""

    root: str
    common_dir: str
    path: str
    branch: str
    base_ref: str
    base_sha: str
    job_id: str
    sandboxed: bool = False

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
    def records_dir(self) -> str:
        """Where we keep our notes on this tree. A sandboxed worker cannot write there."""
        parent = "orchestration/clones" if self.sandboxed else "worktrees"
        return f"{self.common_dir}/{parent}/{os.path.basename(self.path)}"

    @property
    def git_dir(self) -> str:
        return f"{self.records_dir}/git" if self.sandboxed else self.records_dir

    @property
    def repository(self) -> Checkout:
        """The repository to which the worker commits. `importing` gets commits out of it."""
        return self.repository_at(self.git_dir) if self.sandboxed else self.clone

    def wrap(self, *, offline: bool = True, workdir: str | None = None) -> Wrap | None:
        """Return what puts a command line into the worker's sandbox, if it has one."""
        if not self.sandboxed:
            return None
        from node_agent.workers.repos import confined

        places = (self.path, self.git_dir, self.records_dir)
        return partial(confined.wrap, self.job_id, *places, offline=offline, workdir=workdir)

    def contains(self, path: str) -> bool:
        """Return whether `path`, with its links followed, is in the tree or its git directory."""
        return f"{os.path.realpath(path)}/".startswith((f"{self.git_dir}/", f"{self.path}/"))

    def pin(self, name: str) -> str:
        """Return a ref in the clone that keeps a commit for this worker until its cleanup."""
        return f"refs/orca/staged/{os.path.basename(self.path)}/{name}"

    def git(self, **env: str) -> Git:
        """Return git for this worktree, even if the worker has removed or replaced `.git`."""
        directory = tree = self.path
        if not os.path.isdir(tree):
            # git bears with a missing tree, but not if its parent is missing too, as in a sandbox.
            directory, tree = self.git_dir, f"{self.git_dir}/missing-worktree"
        if not (self.sandboxed or "GIT_DIR" in env):
            # Its `commondir` file could lead to another config, and Codex's sandbox can write it.
            env["GIT_COMMON_DIR"] = self.common_dir
        env = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": tree, **env}
        inherited = git_filters.saved_environment(self.records_dir)
        return Git(directory, env=env, inherited=inherited, wrap=self.wrap())

    def repository_at(self, git_dir: str) -> Checkout:
        """Return a repository that the worker can write, such as a submodule's."""
        if not self.sandboxed:
            return Checkout(git_dir, git_dir)
        from node_agent.workers.repos import confined

        git = Git(git_dir, env={"GIT_DIR": git_dir, "GIT_WORK_TREE": git_dir}, wrap=self.wrap())
        return confined.ConfinedRepository(git_dir, git, self.path, self.records_dir)

    def command(self, command: Command, workdir: str | None = None) -> Command:
        """Return what `oneoff.run` needs to run `command` with the worker's rights and no more."""
        if (wrap := self.wrap(offline=False, workdir=workdir)) is None:
            return command
        from node_agent.workers.repos import confined

        return confined.command(command, wrap)


def plan(
    clone: Checkout,
    *,
    branch: str,
    base_ref: str,
    base_sha: str,
    session: str,
    job_id: str,
    sandboxed: bool = False,
) -> Worktree:
    """Choose the place, and change nothing. `branch` is the whole name, `node-<node>/...`."""
    check_branch_name(clone, branch)
    # Beside the clone where possible: inside it, `git clean -ffdx` would wipe every worker.
    beside = os.access(os.path.dirname(clone.root), os.W_OK)
    parent = f"{clone.root}.worktrees" if beside else f"{clone.root}/{_NESTED_WORKTREES}"
    path = f"{os.path.realpath(parent)}/{session}-{job_id[-8:]}{sandboxed_names.SUFFIX * sandboxed}"
    return Worktree(
        clone.root, clone.common_dir, path, branch, base_ref, base_sha, job_id, sandboxed
    )


def check_branch_name(clone: Checkout, branch: str) -> None:
    is_plain = re.fullmatch(r"[\w-]+(/[\w-]+)*", branch)
    if not is_plain and clone.git.ask("check-ref-format", f"refs/heads/{branch}") is None:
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
        updates = "".join(f"create {ref} {sha}\n" for ref, sha in _first_refs(worktree).items())
        git(*NO_HOOKS, "update-ref", *creation, "--stdin", stdin=os.fsencode(updates))
        register(worktree, git)
    # Writing the files is the slow part, and needs no lock.
    check_out(Git(worktree.path, worktree.job_id, wrap=unconfined), "--force")
    durable.make_directories(worktree.context_dir)


def register(worktree: Worktree, git: Git, *, detached: bool = False) -> None:
    """Make the tree's directory and git directory, at its base. Hold the clone's lock."""
    path, sha = worktree.path, worktree.base_sha
    if worktree.sandboxed:
        from node_agent.workers.repos import shared_clone

        branch = None if detached else worktree.branch
        shared_clone.create(worktree.clone, path, worktree.git_dir, sha, branch)
    else:
        place = ("--detach", path, sha) if detached else (path, worktree.branch)
        git(*NO_HOOKS, "worktree", "add", "--no-checkout", *place)


def _first_refs(worktree: Worktree) -> dict[str, str]:
    first = {worktree.ref: worktree.base_sha}
    if worktree.sandboxed:
        upstream = refs.read(worktree.clone, f"refs/remotes/{worktree.base_ref}")
        first |= dict.fromkeys(map(worktree.pin, _PINS), worktree.base_sha)
        first[worktree.pin("upstream")] = upstream or worktree.base_sha
    return first


def unpin(worktree: Worktree) -> None:
    """Let the clone prune what it has kept for a shared clone that is now gone."""
    if worktree.sandboxed:
        deletions = "".join(f"delete {worktree.pin(name)}\n" for name in _PINS)
        worktree.clone.git(*NO_HOOKS, "update-ref", "--stdin", stdin=os.fsencode(deletions))


def check_out(git: Git, *arguments: str) -> None:
    """Run `git checkout` so that it writes files as they are stored, and runs no hook."""
    checkout = ("checkout", "--quiet", "--no-recurse-submodules", *arguments)
    git(*git_filters.without_user_programs(git), *checkout, timeout=TRANSFER_SECONDS)


def check_isolation(worktree: Worktree, *, at_base: bool = True) -> None:
    """Check the directory, repository and branch; and the commit, unless work has begun."""
    questions = ("--show-toplevel", "--absolute-git-dir", "HEAD", "--symbolic-full-name", "HEAD")
    done = Git(worktree.path, wrap=worktree.wrap()).attempt("rev-parse", *questions)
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
        remove_what_we_can(worktree.records_dir, lambda _path, _reason: None)
        unpin(worktree)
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
