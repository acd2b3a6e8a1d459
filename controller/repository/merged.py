"""Whether a worker's commits are in one of the user's branches, however they got there."""

from controller.repository.merging import changed_paths, is_ancestor
from node_agent.system.tools.git import NO_HOOKS, Git


def landing_ref(node: str, session: str, tip: str = "") -> str:
    """Return the ref to the commit that `land` made of `tip`, or with no tip their directory.

    It is written before the target moves. It proves a landing only once a branch has its commit,
    and it is the only link between a squashed or copied commit and the worker's own.
    """
    return f"refs/orca/landing/{node}/{session}/{tip}"


def landings(git: Git, node: str, session: str) -> dict[str, str]:
    """Return the commit that `land` made of each tip of this worker's."""
    lines = git.refs_in(landing_ref(node, session), "%(refname:lstrip=-1) %(objectname)")
    return dict(line.split() for line in lines)


def forget_landings(git: Git, node: str, session: str) -> None:
    for tip in landings(git, node, session):
        git(*NO_HOOKS, "update-ref", "-d", landing_ref(node, session, tip))


def merged_into(git: Git, node: str, session: str, base: str, tip: str) -> str | None:
    """Return a local branch that has the worker's work from `base` to `tip`, if one does."""
    if tip == base or git.commit(tip) is None:
        return None
    if branch := branch_that_took_in(git, tip):
        return branch
    landed = landings(git, node, session).get(tip)
    if landed and (branch := branch_that_took_in(git, landed)):
        return branch
    # A squash or a cherry-pick by hand leaves no link, so compare the files.
    current = git.ask("symbolic-ref", "--quiet", "HEAD")
    if current is None or git.commit(current) is None or is_ancestor(git, tip, current):
        return None
    start = git.ask("merge-base", tip, base, current)
    own = changed_paths(git, start, tip).keys() if start else None
    if own and own.isdisjoint(changed_paths(git, tip, current)):
        return current.removeprefix("refs/heads/")
    return None


def branch_that_took_in(git: Git, commit: str) -> str | None:
    """Return a local branch into which `commit` was merged, preferring the current one.

    A branch that was created with the commit does not count: it may be only for a review.
    """
    shown = "--format=%(HEAD)%(refname)"
    lines = git("for-each-ref", shown, f"--contains={commit}", "refs/heads").splitlines()
    for line in sorted(lines, key=lambda line: line[0] != "*"):
        ref = line[1:]
        history = git.reflog(ref, "%H %gs")
        first, _, reason = history[-1].partition(" ") if history else ("", "", "")
        if not (reason.startswith("branch: Created") and is_ancestor(git, commit, first)):
            return ref.removeprefix("refs/heads/")
    return None


def merged_rescue_refs(git: Git, node: str) -> dict[str, str]:
    """Return the commit of each of this node's rescue refs that a local branch has merged."""
    prefix = f"refs/orca/rescue/{node}/"
    listed = git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
    refs = dict(line.split() for line in listed)
    unmerged = set(git("rev-list", f"--glob={prefix}*", "--not", "--branches").split())
    return {
        ref: sha
        for ref, sha in refs.items()
        if sha not in unmerged and branch_that_took_in(git, sha)
    }
