"""The PM's repository: its key, its settings on a node, and getting its base commit there."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from controller.link.background import in_background
from controller.link.connection import Connection
from controller.repository import project_file
from node_agent.protocol.config import NodeEntry, Project
from node_agent.protocol.errors import TOOL_FAILED, USAGE, OrcaError
from node_agent.protocol.repos import (
    BASE_MISMATCH,
    BASE_MISSING,
    GIT_UNAVAILABLE,
    NO_BASE,
    NO_REPOSITORY,
    ROOT_MISSING,
    ReceiveBase,
    Repo,
    origin_key,
)
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import default_branch, git_bundle
from node_agent.system.tools.git import Checkout, find_checkout

T = TypeVar("T")

_BASE_ROUNDS = 5


class _Key(durable.Record):
    key: str


class Repository(Checkout):
    @cached_property
    def origin_url(self) -> str | None:
        return self.git.origin_url()

    @cached_property
    def key(self) -> str:
        """The repository's name under `projects`. With no origin it is made up once, and saved.

        So it survives a move of the directory.
        """
        if self.origin_url:
            return path_as_text(origin_key(self.origin_url))
        path = f"{self.orchestration_dir}/key.json"
        while (saved := durable.read_record(path, _Key)) is None:
            key = f"no-origin-{os.urandom(4).hex()}/{path_as_text(os.path.basename(self.root))}"
            with suppress(FileExistsError):
                durable.write_json(path, _Key(key), exclusive=True)
        return saved.key

    @cached_property
    def settings(self) -> project_file.ProjectFile:
        """What the project file in this checkout says."""
        return project_file.read(self.root)

    def setup_command(self, node: NodeEntry) -> str | None:
        """Return the PM's `setup_command` for this node, or else the project file's `setup`."""
        configured = self.project(node).setup_command
        return self.settings.setup if configured is None else configured

    def project_name(self, node: NodeEntry) -> str:
        """Return our key as this node's `projects` spell it, which may be as a whole URL."""
        return next((name for name in node.projects if origin_key(name) == self.key), self.key)

    def project(self, node: NodeEntry) -> Project:
        """Return our settings on a node, with the node's own `remote_root` if they name none."""
        found = node.projects.get(self.project_name(node), Project())
        return replace(
            found,
            remote_root=found.remote_root or node.remote_root,
            git_source=found.git_source if self.origin_url else "pm",
        )

    def fetch_base(self, node_name: str, node: NodeEntry) -> Repo:
        """Fetch the base branch, and describe the repository for a request to this node."""
        project = self.project(node)
        if project.remote_root is None:
            raise ROOT_MISSING(
                f"{node_name} has no clone of {self.key}",
                f"Run `orca-ctl provision -n {node_name}` here, or add --provision to spawn.",
            )
        branch, sha = self.base(project.base_branch)
        return Repo(self.key, project.remote_root, branch, sha, project.git_source)

    def with_last_fetched_tip(self, guess: Repo) -> Repo | None:
        """Fill in the base branch's tip without asking origin. None if it was never fetched."""
        sha = self.git.commit(self._ref(guess.base_branch))
        return replace(guess, base_sha=sha) if sha else None

    def base(self, configured: str | None) -> tuple[str, str]:
        """Return the base branch's name and tip: the configured branch, else origin's default."""
        branch = configured or self.likely_base()
        try:
            if configured or self.origin_url is None:
                sha = self._tip(branch)
            else:
                branch, sha = self._default_tip(branch)
        except OrcaError as error:
            if not TOOL_FAILED.matches(error):
                raise
            raise NO_BASE(
                f"the PM cannot fetch origin/{branch}: {error.message}",
                "Make `git fetch origin` work here without asking for a password. A spawn with "
                "--from HEAD or --dirty needs no origin.",
            ) from error
        if sha is None:
            raise NO_BASE(
                f"{self.origin_url or self.root} has no branch {branch}",
                "Commit and push one, or name another: orca-ctl config set -n NODE base_branch B",
            )
        return branch, sha

    def likely_base(self) -> str:
        """Return the default branch, as far as it is known without asking origin."""
        if self.origin_url:
            return default_branch.guess(self)
        usual = (name for name in ("main", "master") if self.git.commit(f"refs/heads/{name}"))
        head = self.git.ask("symbolic-ref", "--quiet", "HEAD") or "main"
        return next(usual, head.removeprefix("refs/heads/"))

    def with_base(self, connection: Connection, repo: Repo, attempt: Callable[[Repo], T]) -> T:
        """Call `attempt` until the node has our base, which it says by not refusing the request.

        BASE_MISSING is answered with a git bundle. BASE_MISMATCH is answered by fetching again,
        since a push may have come between the two fetches. It is raised once neither has moved.
        """
        seen = None
        for _ in range(_BASE_ROUNDS):
            try:
                return attempt(repo)
            except OrcaError as error:
                if BASE_MISSING.matches(error):
                    self.send_base(connection, repo, error.details["have"])
                elif BASE_MISMATCH.matches(error) and seen != (repo, error.details):
                    seen = (repo, error.details)
                    repo = replace(repo, base_sha=self.base(repo.base_branch)[1])
                else:
                    raise
        return attempt(repo)

    def send_base(self, connection: Connection, repo: Repo, they_have: list[str]) -> None:
        """Send the node the base branch's commits that it lacks, as a git bundle."""
        refs = [self._ref(repo.base_branch)]
        with git_bundle.scratch_path(self) as path:
            if git_bundle.create(self.git, path, refs, they_have):
                size = os.path.getsize(path)
                connection.notify(
                    f"{connection.endpoint.name}: sending {repo.base_branch} ({size:,} bytes)"
                )
                connection.call(ReceiveBase(repo, size), upload=git_bundle.frames(path))

    def _ref(self, branch: str) -> str:
        return f"refs/remotes/origin/{branch}" if self.origin_url else f"refs/heads/{branch}"

    def _tip(self, branch: str) -> str | None:
        if self.origin_url is None:
            return self.git.commit(self._ref(branch))
        try:
            return self.fetch(branch, follow_tags=True)
        except OrcaError as error:
            if "couldn't find remote ref" in error.message:
                return None
            raise

    def _default_tip(self, likely: str) -> tuple[str, str | None]:
        """Fetch the likely branch while origin is asked, so that asking costs no time."""
        answer = in_background(lambda: default_branch.ask_origin(self))
        sha, branch = self._tip(likely), answer()
        return branch, sha if branch == likely else self._tip(branch)


def require(directory: str | None = None) -> Repository:
    """Return the repository that holds `directory` (--local-project), or the current directory."""
    place = os.path.abspath(os.path.expanduser(directory or "."))
    if not os.path.isdir(place):
        raise USAGE(f"{place} is not a directory", "Correct --local-project.")
    try:
        checkout = find_checkout(place)
    except OrcaError as error:
        if not TOOL_FAILED.matches(error):
            raise
        raise NO_REPOSITORY(
            f"{place} is not in a git checkout: {error.message.partition(f'{place}: ')[2]}",
            "Run this in the repository, or name it with --local-project DIR.",
        ) from error
    return Repository(checkout.root, checkout.common_dir, checkout.git_dir)


def find(directory: str | None = None) -> Repository | None:
    """Like `require`, but None if no directory was named and the current one is in no checkout."""
    try:
        return require(directory)
    except OrcaError as error:
        if directory is None and (NO_REPOSITORY.matches(error) or GIT_UNAVAILABLE.matches(error)):
            return None
        raise
