"""Getting the commit that a worker starts from: from origin, or from the PM."""

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.repos import BASE_MISMATCH, BASE_MISSING, GIT_FETCH_FAILED, Repo
from node_agent.system.context import Context
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import NO_HOOKS, Checkout
from node_agent.workers.repos import receiving


def require_base(clone: Checkout, repo: Repo, context: Context) -> None:
    """Make `repo.base_ref` the PM's commit. Raises GIT_FETCH_FAILED, BASE_MISMATCH, BASE_MISSING.

    The PM answers the last two by fetching again or sending a bundle, and asks once more.
    Origin is not asked for a worker that starts from a commit that the PM chose.
    """
    node = context.settings.name
    if repo.git_source == "pm":
        _adopt(clone, repo, node)
    elif repo.chosen_sha is None and (ours := fetch(clone, repo, context)) != repo.base_sha:
        raise BASE_MISMATCH(
            f"{repo.base_ref} is {ours[:12]} on {node} and {repo.base_sha[:12]} on the PM",
            f"Check that both use the same origin ({node} has {clone.git.origin_url()}), or send "
            f"commits from the PM: orca-ctl config set -n {node} git_source pm",
            base_sha=ours,
        )


def fetch(clone: Checkout, repo: Repo, context: Context) -> str:
    """Fetch the base branch from origin, and return its tip."""
    try:
        return clone.fetch(repo.base_branch)
    except OrcaError as error:
        if not TOOL_FAILED.matches(error):
            raise
        node = context.settings.name
        raise GIT_FETCH_FAILED(
            f"{node} cannot fetch {repo.base_ref}: {error.message}",
            f"Give it access, or send commits from the PM: orca-ctl config set -n {node} "
            "git_source pm",
        ) from error


def receive(clone: Checkout, repo: Repo, size: int, context: Context) -> None:
    with git_bundle.scratch_path(clone) as path:
        receiving.receive_file(path, size, context)
        git_bundle.unpack(clone.git, path)
    _adopt(clone, repo, context.settings.name)


def _adopt(clone: Checkout, repo: Repo, node: str) -> None:
    ref = f"refs/remotes/{repo.base_ref}"
    if clone.git.commit(ref) == repo.base_sha:
        return
    if git_bundle.is_whole(clone.git, repo.base_sha):
        clone.git(*NO_HOOKS, "update-ref", ref, repo.base_sha)
        return
    raise BASE_MISSING(
        f"{node} lacks {repo.base_sha[:12]}, the tip of {repo.base_branch}, or its history",
        "If the PM's clone is shallow, run `git fetch --unshallow` in it.",
        have=git_bundle.recent_tips(clone.git),
    )
