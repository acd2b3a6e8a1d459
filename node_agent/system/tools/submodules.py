"""A commit's submodules, and the bare repositories in which we keep their commits."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress

from msgspec import Struct

from node_agent.protocol import digests
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store import durable, locks
from node_agent.system.tools.git import NO_HOOKS, REACH_SECONDS, Checkout, Git


class Submodule(Struct):
    """`names` leads to it from the top repository, and `path` from the top of the tree."""

    names: list[str]
    path: str
    url: str
    sha: str

    @property
    def git_subdirectory(self) -> str:
        """The directory where git keeps it, under the top repository's git directory."""
        return "/".join(f"modules/{name}" for name in self.names)


def listed(git: Git, parent: Submodule, config: Mapping[str, str]) -> list[Submodule]:
    """Return the submodules of `parent`'s commit that `git submodule update --init` would fill.

    `config` overrides .gitmodules. The top repository is a `parent` with no names and no path.
    """
    declared = git.config(f"{parent.sha}:.gitmodules")
    names = {
        path.rstrip("/"): key.removeprefix("submodule.").removesuffix(".path")
        for key, path in declared.items()
        if key.startswith("submodule.") and key.endswith(".path") and stays_inside(path)
    }
    if not names:
        return []
    settings = {**declared, **config}
    found = []
    for entry in git("--literal-pathspecs", "ls-tree", "-z", parent.sha, "--", *names).split("\0"):
        about, _, path = entry.partition("\t")
        name = names.get(path, "")
        is_off = (
            settings.get(f"submodule.{name}.update") == "none"
            or config.get(f"submodule.{name}.active") == "false"
        )
        if about.startswith("160000") and stays_inside(name) and not is_off:
            url = _resolve(settings.get(f"submodule.{name}.url", ""), parent.url)
            whole_path = os.path.join(parent.path, path)
            found.append(Submodule([*parent.names, name], whole_path, url, about.split()[2]))
    return found


def stays_inside(path: str) -> bool:
    return bool(path) and not path.startswith("/") and ".." not in re.split(r"[/\\]", path)


def _resolve(url: str, parent_url: str) -> str:
    """Resolve a URL that starts with ./ or ../ against the parent's, as git does."""
    if not url.startswith(("./", "../")):
        return url
    base = f"{parent_url.rstrip('/')}/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            base = re.sub(r"[^/:]+/\Z", "", base)
    return base + url


class SubmoduleStore:
    """One submodule's commits, fetched once and shared by every worktree of a checkout."""

    def __init__(
        self, checkout: Checkout, names: list[str], make_git: Callable[..., Git] = Git
    ) -> None:
        digest = digests.sha256(os.fsencode("\n".join(names)))[:16]
        self.directory = f"{checkout.orchestration_dir}/submodules/{digest}.git"
        # Like git, we do not let a URL in .gitmodules name a directory or an unusual transport.
        self.git = make_git(
            self.directory, env={"GIT_DIR": self.directory, "GIT_PROTOCOL_FROM_USER": "0"}
        )

    def has(self, sha: str) -> bool:
        return os.path.isdir(f"{self.directory}/objects") and bool(self.git.commit(pin(sha)))

    def locked(self) -> AbstractContextManager[None]:
        return locks.locked(f"{self.directory}.lock", TRANSFER_SECONDS)

    def create(self, sha: str) -> None:
        """Make the repository if need be, with the hash function of `sha`. Call it locked."""
        durable.make_directories(self.directory, 0o777)
        self.git("init", "--quiet", "--bare", *["--object-format=sha256"] * (len(sha) > 40))
        # A repack would remove files from under the clones that are being made from it.
        self.git("config", "gc.auto", "0")
        self.git("config", "maintenance.auto", "false")

    def tips(self) -> list[str]:
        """Return commits whose history the store has, so that a sender can leave that out."""
        if not os.path.isdir(f"{self.directory}/objects"):
            return []
        newest = ("--count=100", "--sort=-committerdate", "--format=%(objectname)")
        return self.git("for-each-ref", *newest).split()

    def add_shallow_ends(self, shas: list[str]) -> None:
        """Record commits whose parents the store will not have. Call it locked."""
        path = f"{self.directory}/shallow"
        ends = set(shas)
        with suppress(FileNotFoundError), open(path) as file:
            ends.update(file.read().split())
        durable.write_file(path, "".join(f"{sha}\n" for sha in sorted(ends)).encode(), mode=0o666)

    def keep(self, sha: str) -> None:
        self.git(*NO_HOOKS, "update-ref", pin(sha), sha)

    def fetch(self, submodule: Submodule) -> None:
        """Get the submodule's commit from its URL. A failure is TOOL_FAILED."""
        with self.locked():
            if self.has(submodule.sha):
                return
            self.create(submodule.sha)
            self.git("config", "--", "remote.origin.url", submodule.url)
            self.git("ls-remote", "origin", "HEAD", timeout=REACH_SECONDS)
            fetch = (*NO_HOOKS, "fetch", "--quiet", "--update-head-ok", "--prune", "origin")
            everything = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            self.git(*fetch, *everything, timeout=TRANSFER_SECONDS)
            if not self.git.commit(submodule.sha):  # It may be on no branch.
                self.git(*fetch, submodule.sha, timeout=TRANSFER_SECONDS)
            self.keep(submodule.sha)


def pin(sha: str) -> str:
    """Return the ref by which a store says that it has a commit, with all of its history."""
    return f"refs/orca/pinned/{sha}"
