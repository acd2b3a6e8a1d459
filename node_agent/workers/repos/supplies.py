"""Getting the tags, submodules and Git LFS objects of a base commit, before a worker is admitted.

The node tries origin unless its commits come from the PM. For the rest it refuses the request with
TREE_INCOMPLETE, and the PM sends what it can and asks again. What neither can get is a warning.
"""

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.repos import NO_BASE, Repo
from node_agent.protocol.trees import LFS_MISSING, TREE_INCOMPLETE, MissingPart, PmCheckout
from node_agent.system.context import Context
from node_agent.system.store.text import some_of
from node_agent.system.tools import git_bundle, git_filters, git_lfs, submodules
from node_agent.system.tools.git import Checkout, Git
from node_agent.system.tools.submodules import Submodule, SubmoduleStore
from node_agent.workers.repos import mirror
from node_agent.workers.repos.login_git import LoginGit

# A commit never changes, and each is asked about both before and after its checkout.
_without_submodules: set[str] = set()


def gather(
    clone: Checkout, repo: Repo, pm: PmCheckout | None, login_git: LoginGit, context: Context
) -> list[str]:
    """Get all that the base needs, and return warnings. `pm` is None for a spawn made by hand."""
    if pm and repo.chosen_sha:
        _require_commits(clone, repo, pm, context.settings.name)
    gathering = _Gathering(clone, repo, pm, login_git, context)
    if pm:
        mirror.match_remotes(clone, repo, pm)
        gathering.warnings += mirror.shape_warnings(clone, pm)
        if isinstance(outcome := mirror.match_tags(clone, repo, pm), MissingPart):
            gathering.wants.append(outcome)
        else:
            gathering.warnings += outcome
    gathering.visit(clone.git, clone.common_dir, Submodule([], "", "", repo.start_sha))
    if gathering.wants:
        parts = ", ".join(dict.fromkeys(want.part for want in gathering.wants))
        raise TREE_INCOMPLETE(
            f"{context.settings.name} lacks parts of {repo.base_branch} ({parts})",
            "Try again.",
            wants=gathering.wants,
        )
    return gathering.warnings


def _require_commits(clone: Checkout, repo: Repo, pm: PmCheckout, node: str) -> None:
    """Ask the PM for the commit that it chose. What else is needed can only be read from that."""
    if git_bundle.is_whole(clone.git, repo.start_sha):
        return
    base = git_bundle.known_commits(clone.git, [repo.base_sha])
    want = MissingPart("commits", [], have=[*base, *git_bundle.recent_tips(clone.git)])
    lack = f"{node} lacks {repo.start_sha[:12]}, where the worker is to start, or its history"
    if want.key not in pm.answers:
        raise TREE_INCOMPLETE(lack, "Try again.", wants=[want])
    raise NO_BASE(
        f"{lack}: {pm.answers[want.key] or 'what the PM sent was not enough'}",
        "If the PM's clone is shallow, run `git fetch --unshallow` in it.",
    )


def submodules_of(
    git: Git, parent: Submodule, clone: Checkout, pm: PmCheckout | None
) -> list[Submodule]:
    """List a commit's submodules. At the top, the node's config counts first, then the PM's."""
    if parent.names:
        return submodules.listed(git, parent, {})
    if parent.sha in _without_submodules or not git("ls-tree", parent.sha, "--", ".gitmodules"):
        _without_submodules.add(parent.sha)
        return []
    top = Submodule([], "", git.origin_url() or clone.root, parent.sha)
    return submodules.listed(git, top, {**(pm.config if pm else {}), **git.config()})


class _Gathering:
    def __init__(
        self,
        clone: Checkout,
        repo: Repo,
        pm: PmCheckout | None,
        login_git: LoginGit,
        context: Context,
    ) -> None:
        self._clone = clone
        self._pm = pm
        self._login_git = login_git
        self._context = context
        self._uses_network = repo.git_source == "origin"
        self.wants: list[MissingPart] = []
        self.warnings: list[str] = []

    def visit(self, git: Git, git_dir: str, tree: Submodule) -> None:
        """Get what one commit needs, and then what its submodules do."""
        if not self._login_git.skips_lfs and git_lfs.is_used(git, tree.sha):
            self._get_lfs_objects(git_dir, tree)
        for submodule in submodules_of(git, tree, self._clone, self._pm):
            store = SubmoduleStore(self._clone, submodule.names)
            if store.has(submodule.sha) or self._get_submodule(store, submodule):
                self.visit(store.git, store.directory, submodule)

    def _get_submodule(self, store: SubmoduleStore, submodule: Submodule) -> bool:
        want, problem = MissingPart("submodule", submodule.names), ""
        if self._should_fetch(want):
            self._context.peer.note(f"fetching the submodule {submodule.path}")
            try:
                SubmoduleStore(self._clone, submodule.names, self._login_git).fetch(submodule)
                return True
            except OrcaError as error:
                if not TOOL_FAILED.matches(error):
                    raise
                problem = error.message.rpartition(f"{store.directory}: ")[2]
        want.have = store.tips()
        self._ask_pm(
            want,
            f"the submodule {submodule.path} is empty, for want of {submodule.sha[:12]}",
            problem,
            "git submodule update --init --recursive",
        )
        return False

    def _get_lfs_objects(self, git_dir: str, tree: Submodule) -> None:
        if tree.names:
            git = SubmoduleStore(self._clone, tree.names, self._login_git).git
        else:
            git = self._login_git(self._clone.root)
        if not git_lfs.is_installed(git):
            self._do_without_lfs(tree)
            return
        config = self._pm.config if self._pm and not tree.names else {}
        selection = {key: config[key] for key in git_lfs.SELECTION_KEYS if key in config}
        store = git_lfs.LfsStore(git, git_dir, tree.sha, selection)
        want, problem = MissingPart("lfs", tree.names), ""
        missing = store.missing()
        if missing and self._should_fetch(want):
            self._context.peer.note(f"fetching {len(missing):,} Git LFS files")
            problem = store.fetch()
            missing = store.missing()
        if missing:
            want.objects = sorted(set(missing.values()))
            paths = [f"{tree.path}/{path}".lstrip("/") for path in missing]
            lack = f"these Git LFS files are only pointers: {some_of(paths)}"
            self._ask_pm(want, lack, problem, "git lfs pull")

    def _do_without_lfs(self, tree: Submodule) -> None:
        """Refuse, unless the PM has no Git LFS either and so sees the same pointers."""
        who = f"the submodule {tree.path}" if tree.names else "the repository"
        lack = f"{who} uses Git LFS, and {self._context.settings.name} has no git-lfs"
        if self._pm and git_filters.LFS not in self._pm.filters:
            self.warnings.append(f"{lack}, so those files are only pointers. Install it there")
            return
        raise LFS_MISSING(
            lack,
            "Install git-lfs there (conda or Homebrew will do). For a worker that can do with "
            "pointer files, spawn with --remote-env GIT_LFS_SKIP_SMUDGE=1.",
        )

    def _should_fetch(self, want: MissingPart) -> bool:
        # If the PM has been asked, our own fetch has already failed.
        return self._uses_network and not (self._pm and want.key in self._pm.answers)

    def _ask_pm(self, want: MissingPart, lack: str, problem: str, command: str) -> None:
        """Note a want. If there is no PM, or it has been asked already, warn instead."""
        if self._pm and want.key not in self._pm.answers:
            self.wants.append(want)
            return
        reason = (self._pm.answers[want.key] if self._pm else problem).partition("\n")[0]
        place = "on the PM" if self._pm else f"in {self._clone.root}"
        because = f" ({reason})" if reason else ""
        self.warnings.append(f"{lack}{because}. Make `{command}` work {place}")
