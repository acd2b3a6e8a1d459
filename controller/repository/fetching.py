"""Copying a worker's commits to the PM, with their LFS objects and their submodules' commits."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from controller.link.connection import Connection
from node_agent.protocol.delivery import (
    ListSubmodules,
    SendLfsObjects,
    SendRefs,
    SendSubmodule,
    SubmoduleWork,
    Work,
)
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.frames import Data, Event, Request
from node_agent.protocol.repos import rescue_ref
from node_agent.system import slow_steps
from node_agent.system.store import disk, durable
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import git_bundle, lfs_objects
from node_agent.system.tools.git import Checkout, Git
from node_agent.system.tools.submodules import stays_inside

_UPDATE_SUBMODULES = "Run `git submodule update --init --recursive` here, and repeat the command"


class Fetcher:
    """Fetches one worker's work into the PM's `checkout`."""

    def __init__(self, connection: Connection, work: Work, checkout: Checkout) -> None:
        self._connection = connection
        self._work = work
        self._checkout = checkout
        # Why a submodule's commits, or some LFS objects, did not come.
        self.submodule_failures: list[str] = []
        self._lfs_failures: list[str] = []
        self._unpushed: list[SubmoduleWork] = []

    def fetch_refs(self, wanted: dict[str, str]) -> bool:
        """Get the commits of these refs of the node's. Return False if some are still missing."""
        git = self._checkout.git
        missing = {ref: sha for ref, sha in wanted.items() if not git_bundle.is_whole(git, sha)}
        if missing:
            base = filter(self._checkout.has_commit, [self._work.base_sha])
            have = [*base, *git_bundle.recent_tips(git)]
            self._receive_bundle(self._checkout, SendRefs(self._work.session, list(missing), have))
        return all(git_bundle.is_whole(git, sha) for sha in missing.values())

    def fetch_contents(self, tips: list[str]) -> None:
        """Get the LFS objects and submodule commits that the fetched commits `tips` point to."""
        self._fetch_lfs_objects(self._checkout, None, tips, self._work.base_sha)
        submodules = []
        with self._noting_failure("its submodules"):
            submodules = self._connection.call(ListSubmodules(self._work.session, tips))
        for submodule in submodules:
            with self._noting_failure(f"the submodule {submodule.path}"):
                if self._fetch_submodule(submodule) and not submodule.is_pushed:
                    self._unpushed.append(submodule)

    def warnings(self) -> list[str]:
        """Return a warning for what could not be fetched, and for what the user must push."""
        refs = f"refs/orca/rescue/{self._work.node}/{self._work.session}/"
        unpushed = [
            f"the commits in the submodule {submodule.path} are not at its origin. They are in "
            f"your copy of it, under {refs}: push them from there"
            for submodule in self._unpushed
        ]
        return [*self.submodule_failures, *self._lfs_failures, *unpushed]

    @contextmanager
    def _noting_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except OrcaError as error:
            if not TOOL_FAILED.matches(error):
                raise
            problem = f"the commits in {what} are only on {self._work.node}: {error.message}"
            self.submodule_failures.append(f"{problem}. {error.hint}" if error.hint else problem)

    def _fetch_submodule(self, submodule: SubmoduleWork) -> bool:
        git_dir = self._submodule_git_dir(submodule)
        if not os.path.isdir(f"{git_dir}/objects"):
            if submodule.is_pushed:  # `git submodule update` will find them at its origin.
                return False
            _create_submodule_repository(git_dir, submodule)
        repository = Checkout(git_dir, git_dir)
        git = repository.git
        if missing := [sha for sha in submodule.commits if not git_bundle.is_whole(git, sha)]:
            known = git_bundle.known_commits(git, ["HEAD", *filter(None, [submodule.base])])
            have = [*known, *git_bundle.recent_tips(git)]
            request = SendSubmodule(self._work.session, submodule.git_dir, missing, have)
            self._receive_bundle(repository, request)
            if not all(git_bundle.is_whole(git, sha) for sha in missing):
                raise TOOL_FAILED("part of their history is missing", _UPDATE_SUBMODULES)
        for sha in submodule.commits:
            git.keep(rescue_ref(self._work.node, self._work.session, "submodule", sha), sha)
        self._fetch_lfs_objects(repository, submodule.git_dir, submodule.commits, submodule.base)
        return True

    def _submodule_git_dir(self, submodule: SubmoduleWork) -> str:
        """Return where `git submodule update` keeps the submodule, or would once it is merged."""
        if not all(map(stays_inside, [submodule.path, *submodule.names])):
            raise TOOL_FAILED("its name or path leads out of the repository")
        if os.path.isdir(f"{self._checkout.root}/{submodule.path}/.git/objects"):
            return f"{self._checkout.root}/{submodule.path}/.git"
        git_dir = self._checkout.git_dir
        for name in submodule.names:
            # git takes any directory in that place for a repository, so we must not make one.
            if not submodule.is_pushed and not os.path.isfile(f"{git_dir}/HEAD"):
                raise TOOL_FAILED("the submodule above it is not here", _UPDATE_SUBMODULES)
            git_dir = f"{git_dir}/modules/{name}"
        return git_dir

    def _receive_bundle(self, repository: Checkout, request: Request[None]) -> None:
        with git_bundle.scratch_path(repository) as path:
            fd = disk.create(path)

            def write(frame: Data | Event) -> None:
                if isinstance(frame, Data):
                    disk.write(fd, frame.data)

            doing = f"{self._work.node}: fetching the commits of {self._work.session}"
            with slow_steps.announced(self._connection.notify, doing):
                try:
                    self._connection.call(request, write)
                finally:
                    os.close(fd)
                if os.path.getsize(path):
                    _unpack(repository, path)

    def _fetch_lfs_objects(
        self, repository: Checkout, node_git_dir: str | None, tips: list[str], base: str | None
    ) -> None:
        git, node = repository.git, self._work.node
        if not tips:
            return
        # Origin has the objects of its own branches, unless the worker pushed one with no hooks.
        at_origin = [f"--exclude=origin/{self._work.remote_branch}", "--remotes=origin"]
        bases = ["--ignore-missing", f"{base}^{{commit}}"] if base else []
        oids = lfs_objects.referenced(git, [*tips, "--not", *at_origin, *bases])
        if not oids:
            return
        with closing(lfs_objects.LfsReceiver(repository)) as receiver:

            def take(frame: Data | Event) -> None:
                if isinstance(frame, Data):
                    receiver.take(frame)

            if wanted := receiver.missing(oids):
                doing = f"{node}: fetching Git LFS objects ({len(wanted)})"
                with slow_steps.announced(self._connection.notify, doing):
                    request = SendLfsObjects(self._work.session, node_git_dir, wanted)
                    self._connection.call(request, take)
            if absent := receiver.missing(wanted):
                self._lfs_failures.append(
                    f"{node} has no intact copy of {len(absent)} of the Git LFS objects, such as "
                    f"{absent[0][:12]}. Unless origin has them, merge with GIT_LFS_SKIP_SMUDGE=1"
                )


def _unpack(repository: Checkout, bundle: str) -> None:
    try:
        git_bundle.unpack(repository.git, bundle)
    except OrcaError as error:
        if os.path.exists(f"{repository.common_dir}/shallow"):
            error.hint = (
                f"{path_as_text(repository.root)} is a shallow clone, and the worker used older "
                "history. Run `git fetch --unshallow` there, and repeat the command."
            )
        raise


def _create_submodule_repository(git_dir: str, submodule: SubmoduleWork) -> None:
    """Make the empty repository that `git submodule update --init` will take over."""
    durable.make_directories(git_dir, 0o777)
    is_sha256 = len(submodule.commits[0]) > 40
    Git(git_dir)("init", "--quiet", "--bare", *["--object-format=sha256"] * is_sha256)
    git = Checkout(git_dir, git_dir).git
    git("config", "core.bare", "false")
    if submodule.url:
        git("remote", "add", "--", "origin", submodule.url)
