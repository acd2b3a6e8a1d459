"""Completing a checkout that was written with no filters and no hooks, without the network.

Filters and hooks are the user's programs. They need the login environment, and some need what
`setup_command` installs, so they run here and not inside `git checkout`. They may also run the
tree's own files, so from the first filter on, a sandboxed worker's tree is no longer trusted.
"""

import os
import shlex
from contextlib import suppress

from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.protocol.trees import FILTER_FAILED, PmCheckout
from node_agent.system.store import beneath, disk, durable
from node_agent.system.store.text import some_of
from node_agent.system.tools import git_filters, git_lfs
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git, unconfined
from node_agent.system.tools.submodules import Submodule, SubmoduleStore, pin
from node_agent.workers.repos import clones, supplies, worktrees
from node_agent.workers.repos.login_git import LoginGit
from node_agent.workers.repos.worktrees import Worktree


class Population:
    """Completes a worktree, or the clone's own files.

    Call `lay_out` and `before_setup`, run any setup command, and call `after_setup`.
    """

    def __init__(
        self, place: Worktree | Checkout, login_git: LoginGit, pm: PmCheckout | None = None
    ) -> None:
        if isinstance(place, Worktree):
            self._clone, self._path, self._wrap = place.clone, place.path, place.wrap(offline=False)
            self._git_dir, self._records_dir = place.git_dir, place.records_dir
        else:
            self._clone, self._path, self._wrap = place, place.root, None
            self._git_dir = self._records_dir = place.git("rev-parse", "--absolute-git-dir")
        self._login_git = login_git
        self._pm = pm
        self._filters: set[str] = set()
        self._lfs_directories: list[str] = []
        # The files that are still as git stores them, by their repository's directory and filter.
        self._unfiltered: dict[tuple[str, str], list[str]] = {}

    @property
    def has_filters(self) -> bool:
        return bool(self._filters)

    def lay_out(self, sha: str) -> None:
        """Fill the submodules, and find the files that have a filter. This runs no filter."""
        self._lay_out(Submodule([], "", "", sha))
        if self._filters:
            path = self._login_git.environment["PATH"]
            git_filters.save_environment(self._records_dir, path, self._filters)

    def before_setup(self) -> None:
        """Fill the LFS files, and run each other filter that works already."""
        for directory in self._lfs_directories:
            # Unlike the smudge filter, this never downloads, and no setting makes it skip a file.
            self._login_git(directory, wrap=self._wrap)("lfs", "checkout", timeout=TRANSFER_SECONDS)
        for (directory, name), paths in list(self._unfiltered.items()):
            if self._has_filter(directory, name) and not self._smudge(directory, paths):
                del self._unfiltered[directory, name]

    def after_setup(self) -> list[str]:
        """Run the remaining filters, and return warnings. One that fails now is FILTER_FAILED."""
        warnings = []
        for (directory, name), paths in self._unfiltered.items():
            if self._has_filter(directory, name):
                if problem := self._smudge(directory, paths):
                    raise FILTER_FAILED(
                        f"the git filter {name} failed on {some_of(paths)}: {problem}",
                        "Make it work in a login shell on the node, or have setup_command do so. "
                        f"`git -C {shlex.quote(self._clone.root)} config -l` shows its command.",
                    )
            elif self._pm and name in self._pm.filters:
                warnings.append(self._filter_is_absent(name, paths))
        return warnings

    def _has_filter(self, directory: str, name: str) -> bool:
        return name in git_filters.configured(Git(directory, wrap=self._wrap).config())

    def _filter_is_absent(self, name: str, paths: list[str]) -> str:
        if git_filters.is_git_crypt(name):
            return (
                f"these files are encrypted, as the PM's key is never sent: {some_of(paths)}. "
                f"Run `git-crypt unlock` in {self._clone.root} on the node"
            )
        return (
            f"the PM has the git filter {name} and the node does not, so these files are read and "
            f"committed without it: {some_of(paths)}. Have setup_command install it"
        )

    def _lay_out(self, tree: Submodule) -> None:
        directory = self._directory(tree)
        git = Git(directory, self._login_git.job_id, wrap=unconfined)
        files = git_filters.filtered_files(git)
        self._filters.update(files)
        if not tree.names and any(map(git_filters.is_git_crypt, files)):
            self._share_git_crypt_keys()
        if files.pop(git_filters.LFS, None) or git_lfs.is_used(git, tree.sha):
            self._prepare_lfs(tree)
        self._unfiltered |= {(directory, name): paths for name, paths in files.items()}
        for submodule in supplies.submodules_of(git, tree, self._clone, self._pm):
            store = SubmoduleStore(self._clone, submodule.names)
            place = self._directory(submodule)
            # It is not an empty directory if it is outside a sparse checkout, or is filled.
            is_empty = os.path.realpath(place) == place and clones.is_vacant(place)
            if is_empty and os.path.isdir(place) and store.has(submodule.sha):
                self._check_out_submodule(submodule, store)
                self._register(git, submodule)
                self._lay_out(submodule)

    def _smudge(self, directory: str, paths: list[str]) -> str:
        """Write files again, through their filter. Return why that failed, or "" if it did not."""

        def write(git: Git, *options: str) -> str:
            for path in paths:  # git would skip a file that has not changed since it wrote it.
                with suppress(OSError):
                    beneath.remove_file(self._path, f"{directory}/{path}")
            command = (*options, "checkout-index", "--force", "--index", "-z", "--stdin")
            done = git.attempt(*command, stdin=git_filters.as_list(paths), timeout=TRANSFER_SECONDS)
            # git exits with 0 after the failure of a filter that is not marked as required.
            failed = done.exit_code or b"error: external filter" in done.stderr
            return done.stderr_text if failed else ""

        git = self._login_git(directory, wrap=self._wrap)
        if problem := write(git, *NO_HOOKS):
            write(git, *git_filters.without_user_programs(git))
        return problem

    def _share_git_crypt_keys(self) -> None:
        """Link the clone's git-crypt keys into the worktree's git directory, where it looks."""
        shared, own = f"{self._clone.common_dir}/git-crypt", f"{self._git_dir}/git-crypt"
        # A sandboxed worker has a copy, as `git-crypt unlock` could not write through the link.
        if not (os.path.lexists(own) or own == shared or self._wrap):
            durable.make_directories(shared)
            disk.symlink(shared, own)

    def _prepare_lfs(self, tree: Submodule) -> None:
        self._filters.add(git_filters.LFS)
        git = self._login_git(self._directory(tree), wrap=unconfined)
        if not git_lfs.is_installed(git):  # `supplies.gather` has refused or warned.
            return
        if not git.ask("config", "filter.lfs.clean"):
            with clones.locked(self._clone):
                git("lfs", "install", "--local", "--skip-repo")
        if self._login_git.skips_lfs:
            return
        if tree.names or self._wrap:
            self._supply_lfs_objects(git, tree)
        self._lfs_directories.append(git.directory)

    def _supply_lfs_objects(self, git: Git, tree: Submodule) -> None:
        """Give objects to a repository that does not share the clone's store of them."""
        store = SubmoduleStore(self._clone, tree.names).directory
        origin = Checkout(store, store) if tree.names else self._clone
        source = git_lfs.objects_directory(origin.git, origin.common_dir)
        own = git_lfs.LfsStore(git, f"{self._git_dir}/{tree.git_subdirectory}", tree.sha)
        # Through a hard link, a sandboxed worker could change the object for everybody.
        import shutil  # It loads three compression libraries, and most trees have no LFS.

        supply = shutil.copyfile if self._wrap else disk.link
        for oid in {*own.missing().values()}:
            durable.make_directories(os.path.dirname(own.path(oid)), 0o777)
            with suppress(FileNotFoundError, FileExistsError):
                supply(git_lfs.object_path(source, oid), own.path(oid))

    def _check_out_submodule(self, submodule: Submodule, store: SubmoduleStore) -> None:
        """Lay a submodule out as `git submodule update` would, with the store's objects."""
        place = self._directory(submodule)
        git_dir = f"{self._git_dir}/{submodule.git_subdirectory}"
        durable.make_directories(os.path.dirname(git_dir), 0o777)
        # A clone of a store that has no branch would not learn its hash function.
        hashing = {"GIT_DEFAULT_HASH": "sha256"} if len(submodule.sha) > 40 else {}
        git = Git(place, self._login_git.job_id, hashing, wrap=unconfined)
        local = (*NO_HOOKS, "-c", "protocol.file.allow=always")
        layout = ["--no-checkout", "--origin=origin", f"--separate-git-dir={git_dir}"]
        if self._wrap:  # Again no hard links, and no LFS store outside the sandbox.
            layout += ["--shared", "--config=lfs.storage=lfs", "--config=commit.gpgSign=false"]
        with store.locked():
            git(*local, "clone", "-q", *layout, store.directory, ".", timeout=TRANSFER_SECONDS)
            if not git.commit(submodule.sha):  # A shallow store is not cloned by linking.
                fetch = ("fetch", "--quiet", "--update-shallow", "origin", pin(submodule.sha))
                git(*local, *fetch, timeout=TRANSFER_SECONDS)
        git("config", "core.worktree", os.path.relpath(place, git_dir))
        git("config", "--", "remote.origin.url", submodule.url)
        for key in ("user.name", "user.email"):  # The clone may have been lent the PM's author.
            if not git.ask("config", key) and (value := self._clone.git.ask("config", key)):
                git("config", "--", key, value)
        worktrees.check_out(git, "--force", "--detach", submodule.sha)

    def _register(self, parent: Git, submodule: Submodule) -> None:
        """Do what `git submodule init` does, without which git takes it for uninitialised."""
        key = f"submodule.{submodule.names[-1]}.url"
        if parent.ask("config", key) is None:
            with clones.locked(self._clone):
                parent("config", "--", key, submodule.url)

    def _directory(self, tree: Submodule) -> str:
        return os.path.normpath(f"{self._path}/{tree.path}")
