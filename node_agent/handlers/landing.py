"""The node's side of `land`. The PM makes the merge, and the node only has to hold it."""

from node_agent.protocol.errors import BAD_REQUEST
from node_agent.protocol.landing import DropRescueRefs, Stage
from node_agent.protocol.repos import BASE_MISSING
from node_agent.system.context import Context
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import NO_HOOKS
from node_agent.workers.repos import clones, landing_refs, scratch_checkout, supplies
from node_agent.workers.repos.login_git import LoginGit
from node_agent.workers.results import work


def stage(request: Stage, context: Context) -> list[str]:
    worktree = work.find_worker(request.session)[1].worktree
    clone, commit = worktree.clone, request.repo.base_sha
    if not git_bundle.is_whole(clone.git, commit):
        own = [worktree.base_sha, worktree.ref, landing_refs.target_ref(worktree)]
        raise BASE_MISSING(
            f"{context.settings.name} lacks {commit[:12]}, or its history",
            "If the PM's clone is shallow, run `git fetch --unshallow` in it.",
            have=[*git_bundle.known_commits(clone.git, own), *git_bundle.recent_tips(clone.git)],
        )
    landing_refs.keep(worktree, request.target, commit)
    scratch_checkout.share_submodule_commits(worktree, commit)
    repo = request.to_supply(sandboxed=worktree.sandboxed)
    return supplies.gather(clone, repo, request.pm_checkout, LoginGit(context), context)


def drop_rescue_refs(request: DropRescueRefs, context: Context) -> None:
    if not all(ref.startswith("refs/orca/rescue/") for ref in request.refs):
        raise BAD_REQUEST("only rescue refs can be dropped")
    if clones.is_vacant(root := context.path(request.root)):
        return
    git = clones.checkout_at(root, context.settings.name).git
    for ref, sha in request.refs.items():
        if git.commit(ref) == sha:
            git(*NO_HOOKS, "update-ref", "-d", ref, sha)
