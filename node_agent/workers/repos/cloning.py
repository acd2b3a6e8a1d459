"""Making the node's clone, in steps that can each be cut short and repeated.

`git clone` is one step, leaves nothing usable when origin is out of reach, and cannot resume.
"""

import os

from msgspec.structs import replace

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.provision import PlaceClone, PlacedClone
from node_agent.protocol.repos import ROOT_NOT_GIT, TRANSFER_SECONDS, WRONG_REPOSITORY, Repo
from node_agent.protocol.trees import FILTER_FAILED, LFS_MISSING, PmCheckout
from node_agent.system.context import Context
from node_agent.system.store import disk, durable, locks, paths
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import git_bundle, git_filters
from node_agent.system.tools.git import NO_HOOKS, REACH_SECONDS, Checkout, Git, find_checkout
from node_agent.workers.repos import clones, supplies, worktrees
from node_agent.workers.repos.login_git import LoginGit
from node_agent.workers.repos.populate import Population

# An empty directory, there from before `git init` until the clone says which repository it is.
_UNFINISHED = ".orca-cloning"
# An empty directory under .git, there until the first checkout has its LFS files and submodules.
_UNPOPULATED = "unpopulated"


def place(order: PlaceClone, context: Context) -> PlacedClone:
    with locks.locked(f"{paths.state_dir()}/cloning.lock", 120):
        root, clone = _first_suitable(order, context)
        created = clone is None and order.may_create
        if created:
            clone = _start(context.path(root), order)
        if clone is None:
            return PlacedClone(root, False, False, order.git_source)
        clones.dedicate(clone, order.key)
    if order.git_source == "pm":
        return PlacedClone(root, True, created, "pm")
    try:
        clone.git("ls-remote", "--exit-code", "origin", order.base_branch, timeout=REACH_SECONDS)
        if clone.git.commit(f"refs/remotes/origin/{order.base_branch}") is None:
            context.peer.note(f"cloning {order.origin_url} into {clone.root}")
            with clone.fetch_lock():
                # Tags come from the PM, so that `git describe` answers as it does there.
                fetch = (*NO_HOOKS, "fetch", "--quiet", "--no-tags", "origin")
                clone.git(*fetch, timeout=TRANSFER_SECONDS)
    except OrcaError as error:
        if not TOOL_FAILED.matches(error):
            raise
        reason = error.message.rpartition(f"{clone.root}: ")[2].partition("\n")[0].strip()
        return PlacedClone(root, True, created, "pm", reason)
    return PlacedClone(root, True, created, "origin")


def check_out(clone: Checkout, repo: Repo) -> bool:
    """Fill a clone that has no files and no commit yet. Leave any other as its user has it."""
    with clones.locked(clone):
        if os.listdir(clone.root) != [".git"] or clone.git.commit("HEAD"):
            return False
        durable.make_directories(f"{clone.orchestration_dir}/{_UNPOPULATED}")
        worktrees.check_out(clone.git, "-B", repo.base_branch, f"refs/remotes/{repo.base_ref}")
    return True


def populate(clone: Checkout, repo: Repo, pm: PmCheckout | None, context: Context) -> bool:
    """Give the checkout that we made its tags, LFS files and submodules.

    Return False if there was nothing to do.

    Workers do not need these files, so a filter that fails is only a warning here.
    """
    marker = f"{clone.orchestration_dir}/{_UNPOPULATED}"
    with locks.locked(f"{marker}.lock", TRANSFER_SECONDS):
        if not os.path.isdir(marker) or (head := clone.git.commit("HEAD")) is None:
            return False
        login_git = LoginGit(context)
        try:
            at_head = replace(repo, base_sha=head)
            warnings = supplies.gather(clone, at_head, pm, login_git, context)
            if _is_untouched(clone):
                population = Population(clone, login_git, pm)
                population.lay_out(head)
                population.before_setup()
                warnings += population.after_setup()
            else:
                warnings.append(
                    f"{clone.root} has been edited, so its own LFS files and submodules were not "
                    "filled. Those of workers will be"
                )
        except OrcaError as error:
            if not (LFS_MISSING.matches(error) or FILTER_FAILED.matches(error)):
                raise
            context.peer.note(f"warning: {error.message}\nhint: {error.hint}")
            return False
        disk.remove_directory(marker)
    for warning in warnings:
        context.peer.note(f"warning: {path_as_text(warning)}")
    return True


def _is_untouched(clone: Checkout) -> bool:
    """Check that nobody has edited the files since an earlier try: filters would overwrite them."""
    options = git_filters.without_user_programs(clone.git)
    return not clone.git(*options, "status", "--porcelain", "--untracked-files=no")


def lend_author(clone: Checkout, name: str, email: str) -> bool:
    """Give the clone an author if it has none, or git would refuse a worker's first commit."""
    wanted = {"user.name": name, "user.email": email}
    with clones.locked(clone):
        missing = [key for key in wanted if not clone.git.ask("config", key)]
        for key in missing:
            clone.git("config", "--local", "--", key, wanted[key])
    return bool(missing)


def _first_suitable(order: PlaceClone, context: Context) -> tuple[str, Checkout | None]:
    for root in order.roots[:-1]:
        try:
            return root, _existing(context.path(root), order, context.settings.name)
        except OrcaError as error:
            if not (WRONG_REPOSITORY.matches(error) or ROOT_NOT_GIT.matches(error)):
                raise
    root = order.roots[-1]
    return root, _existing(context.path(root), order, context.settings.name)


def _existing(root: str, order: PlaceClone, node: str) -> Checkout | None:
    """Return our clone at `root`, or None if the place is free."""
    if clones.is_vacant(root) or os.path.isdir(f"{root}/{_UNFINISHED}"):
        return None
    clone = clones.checkout_at(root, node)
    if clones.serves(clone, order.key):
        return clone
    is_unclaimed = not clones.served(clone) or clones.resembles(clone, order.key)
    if is_unclaimed and git_bundle.known_commits(clone.git, order.first_commits):
        return clone
    raise clones.wrong_repository(clone, order.key, node)


def _start(root: str, order: PlaceClone) -> Checkout:
    git = Git(root)
    git.require_working()
    durable.make_directories(f"{root}/{_UNFINISHED}", 0o777)
    git("init", "--quiet", *(["--object-format=sha256"] if order.sha256 else []))
    if order.origin_url:
        git("config", "--", "remote.origin.url", order.origin_url)
        git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
    clone = find_checkout(root)
    clones.dedicate(clone, order.key)
    disk.remove_directory(f"{root}/{_UNFINISHED}")
    return clone
