"""Sending a node the commits, tags, submodules and Git LFS objects that it cannot get itself."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import msgspec

from controller.link.connection import Connection
from controller.repository.local import Repository
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.frames import Data
from node_agent.protocol.repos import TRANSFER_SECONDS, Repo
from node_agent.protocol.trees import (
    TREE_INCOMPLETE,
    MissingPart,
    PmCheckout,
    ReceiveLfs,
    ReceiveObjects,
)
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import git_bundle, git_lfs, submodules
from node_agent.system.tools.git import Git
from node_agent.system.tools.submodules import Submodule, SubmoduleStore

T = TypeVar("T")


class _UnavailableError(Exception):
    """The PM cannot get it either. The node turns the reason into a warning."""


class _Source(msgspec.Struct):
    """A repository on the PM that has `tree`'s commit."""

    git: Git
    git_dir: str
    tree: Submodule


class Supplier:
    def __init__(self, connection: Connection, here: Repository, repo: Repo) -> None:
        self._connection = connection
        self._here = here
        self._repo = repo

    def until_complete(self, checkout: PmCheckout, attempt: Callable[[], T]) -> T:
        """Call `attempt`, which sends `checkout`, until the node wants nothing more.

        That takes a round for each level of submodules, since each want is answered only once.
        """
        while True:
            try:
                return attempt()
            except OrcaError as error:
                if not TREE_INCOMPLETE.matches(error):
                    raise
                wants = msgspec.convert(error.details["wants"], list[MissingPart])
                if any(want.key in checkout.answers for want in wants):
                    raise
            for want in wants:
                try:
                    self._send(want)
                    checkout.answers[want.key] = ""
                except _UnavailableError as reason:
                    checkout.answers[want.key] = path_as_text(str(reason))

    def _send(self, want: MissingPart) -> None:
        with _as_unavailable():
            source = self._find(want.submodule)
        if want.part == "lfs":
            self._send_lfs(source, want)
        elif want.part == "commits":
            request = ReceiveObjects(repo=self._repo, size=0)
            self._send_objects("your commits", source, {source.tree.sha}, want, request)
        elif want.part == "tags":
            tags = source.git.tags().decode(errors="replace").split()
            request = ReceiveObjects(repo=self._repo, size=0)
            self._send_objects("tags", source, {*want.objects} & {*tags}, want, request)
        else:
            self._send_submodule(source, want)

    def _find(self, names: list[str]) -> _Source:
        """Follow names down from the base commit. We take no path or URL from the node."""
        here = self._here
        top = Submodule([], "", here.origin_url or here.root, self._repo.start_sha)
        source = _Source(here.git, here.common_dir, top)
        for name in names:
            listed = submodules.listed(source.git, source.tree, source.git.config())
            submodule = next((each for each in listed if each.names[-1] == name), None)
            if submodule is None:
                raise _UnavailableError("it is turned off on the PM")
            source = self._submodule_source(submodule)
        return source

    def _submodule_source(self, submodule: Submodule) -> _Source:
        """Use the user's own copy if it has the commit. Otherwise fetch, into a store of ours."""
        here = self._here
        git_dirs = [f"{here.common_dir}/{submodule.git_subdirectory}"]
        if os.path.exists(f"{here.root}/{submodule.path}/.git"):
            done = Git(f"{here.root}/{submodule.path}").attempt("rev-parse", "--absolute-git-dir")
            git_dirs.insert(0, done.text)
        for git_dir in filter(os.path.isdir, git_dirs):
            # Its own working tree may be gone, which would stop git from opening it.
            git = Git(git_dir, env={"GIT_DIR": git_dir, "GIT_WORK_TREE": git_dir})
            if git.commit(submodule.sha):
                return _Source(git, git_dir, submodule)
        store = SubmoduleStore(here, submodule.names)
        store.fetch(submodule)
        return _Source(store.git, store.directory, submodule)

    def _send_submodule(self, source: _Source, want: MissingPart) -> None:
        sha = source.tree.sha
        tags = source.git.tags(merged_into=sha)
        request = ReceiveObjects(
            repo=self._repo, size=0, submodule=want.submodule, commit=sha, tags=tags
        )
        if os.path.exists(shallow := f"{source.git_dir}/shallow"):
            with open(shallow) as file:
                request.shallow = file.read().split()
        tips = {sha, *(line.split()[0].decode() for line in tags.splitlines())}
        self._send_objects(f"the submodule {source.tree.path}", source, tips, want, request)

    def _send_objects(
        self, what: str, source: _Source, tips: set[str], want: MissingPart, request: ReceiveObjects
    ) -> None:
        with git_bundle.scratch_path(self._here) as prefix:
            with _as_unavailable():
                pack = _pack(source.git, prefix, tips, want.have)
            try:
                header = _bundle_header(source.tree.sha)
                request.size = len(header) + os.path.getsize(pack)
                self._announce(what, request.size)
                upload = chain([Data(header)], git_bundle.frames(pack))
                self._connection.call(request, upload=upload)
            finally:
                for extension in ("pack", "idx", "rev"):
                    durable.remove_file(pack.removesuffix("pack") + extension)

    def _send_lfs(self, source: _Source, want: MissingPart) -> None:
        problem = ""
        with _as_unavailable():
            store = git_lfs.LfsStore(source.git, source.git_dir, source.tree.sha)
            if not all(os.path.exists(store.path(oid)) for oid in want.objects):
                is_installed = git_lfs.is_installed(source.git)
                problem = store.fetch() if is_installed else "the PM has no git-lfs"
        paths = {oid: path for oid in want.objects if os.path.exists(path := store.path(oid))}
        if sizes := [(oid, os.path.getsize(path)) for oid, path in paths.items()]:
            self._announce("Git LFS files", sum(size for _, size in sizes))
            request = ReceiveLfs(repo=self._repo, submodule=want.submodule, sizes=sizes)
            frames = chain.from_iterable(map(git_bundle.frames, paths.values()))
            self._connection.call(request, upload=frames)
        if len(paths) < len(want.objects):
            raise _UnavailableError(problem or "the PM lacks them too")

    def _announce(self, what: str, size: int) -> None:
        self._connection.notify(
            f"{self._connection.endpoint.name}: sending {what} ({size:,} bytes)"
        )


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except OrcaError as error:
        if not TOOL_FAILED.matches(error):
            raise
        raise _UnavailableError(error.message.partition(": ")[2] or error.message) from error


def _pack(git: Git, prefix: str, tips: set[str], they_have: list[str]) -> str:
    """Pack what `tips` add to the node's commits, and return the file's path.

    `git bundle create` would need a ref for each tip, and we add none to a user's submodule.
    """
    revisions = [*tips, *(f"^{sha}" for sha in git_bundle.known_commits(git, they_have))]
    name = git(
        *("-c", "pack.packSizeLimit=0", "pack-objects", "--quiet", "--revs", prefix),
        stdin="".join(f"{revision}\n" for revision in revisions).encode(),
        timeout=TRANSFER_SECONDS,
    )
    return f"{prefix}-{name}.pack"


def _bundle_header(sha: str) -> bytes:
    """Return the lines that turn a pack into a bundle with no refs. See gitformat-bundle(5)."""
    if len(sha) > 40:
        return b"# v3 git bundle\n@object-format=sha256\n\n"
    return b"# v2 git bundle\n\n"
