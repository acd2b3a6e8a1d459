"""The Git LFS objects that a commit needs, and fetching them from origin."""

import os
from collections.abc import Mapping

from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.tools.git import Git

# These choose the files that a checkout leaves as pointers on purpose.
SELECTION_KEYS = ("lfs.fetchinclude", "lfs.fetchexclude")

# A commit never changes, and each is asked about both before and after its checkout.
_use_by_commit: dict[str, bool] = {}


def is_used(git: Git, sha: str) -> bool:
    """Return whether a commit's attributes give any path to Git LFS. This needs no git-lfs."""
    if sha not in _use_by_commit:
        rule = r"^[^#]*[[:space:]]filter=lfs([[:space:]]|$)"
        where = (sha, "--", ":(glob)**/.gitattributes")
        found = git.ask("grep", "--quiet", "--no-recurse-submodules", "-E", rule, *where)
        _use_by_commit[sha] = found is not None
    return _use_by_commit[sha]


def is_installed(git: Git) -> bool:
    return git.attempt("lfs", "version").exit_code == 0


class LfsStore:
    """One repository's LFS objects, as the commit `sha` and the repository's config see them."""

    def __init__(
        self, git: Git, common_dir: str, sha: str, selection: Mapping[str, str] | None = None
    ) -> None:
        self._git = git
        self._sha = sha
        # git-lfs would read .lfsconfig from the files of whichever commit is checked out.
        self._config = {**git.config(f"{sha}:.lfsconfig"), **git.config(), **(selection or {})}
        self._directory = objects_directory(git, common_dir)

    def path(self, oid: str) -> str:
        return object_path(self._directory, oid)

    def files(self) -> dict[str, str]:
        """Return the object id of each LFS file that a checkout should hold, by its path."""
        listed = self._git("lfs", "ls-files", "--long", *self._selection(), self._sha, timeout=600)
        return {line[67:]: line[:64] for line in listed.splitlines()}

    def missing(self) -> dict[str, str]:
        """Return those of `files` whose objects are not here."""
        return {
            path: oid for path, oid in self.files().items() if not os.path.exists(self.path(oid))
        }

    def fetch(self) -> str:
        """Fetch the commit's objects from origin. Return why that failed, or "" if it did not."""
        url = ["-c", f"lfs.url={self._config['lfs.url']}"] if "lfs.url" in self._config else []
        fetch = ("lfs", "fetch", *self._selection(), "origin", self._sha)
        done = self._git.attempt(*url, *fetch, timeout=TRANSFER_SECONDS)
        return done.stderr_text.splitlines()[-1] if done.exit_code else ""

    def _selection(self) -> list[str]:
        include, exclude = (self._config.get(key, "") for key in SELECTION_KEYS)
        return [f"--include={include}", f"--exclude={exclude}"]


def objects_directory(git: Git, common_dir: str) -> str:
    return os.path.join(common_dir, git.ask("config", "lfs.storage") or "lfs", "objects")


def object_path(directory: str, oid: str) -> str:
    return f"{directory}/{oid[:2]}/{oid[2:4]}/{oid}"
