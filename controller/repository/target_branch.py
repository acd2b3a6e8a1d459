"""The branch that work lands in, and the checkout that has to follow when it moves.

The commit point is the update of the branch's ref. The files are written just before it, as git
itself does. A kill in between leaves edits that equal the landing, and a repeat accepts those.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from controller.repository.merging import changed_paths
from controller.repository.user_hooks import find_hook, run_hook, without_hooks
from node_agent.protocol.errors import TOOL_FAILED, USAGE, OrcaError
from node_agent.protocol.landing import CHECKOUT_IN_THE_WAY
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store.text import path_as_text, some_of
from node_agent.system.tools import git_filters
from node_agent.system.tools.git import Checkout, Git

_SUBMODULE_MODE = "160000"
# Takes the index and the files from one commit to another, and keeps every unrelated edit.
_SWITCH_FILES = ("read-tree", "-m", "-u", "--no-recurse-submodules")
_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
# Where a rebase or a bisect names the branch to which it will return.
_RETURNS_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


class TargetBranch:
    """A local branch of `home`: the one named, or else the one that is checked out there.

    The user's hooks often run the checkout's files, or are among them. So they are off, unless
    `trusted` says that no sandboxed worker has written what lands.
    """

    def __init__(self, home: Checkout, name: str | None, *, trusted: bool = True) -> None:
        self._home = home if trusted else without_hooks(home)
        self._trusted = trusted
        ref = f"refs/heads/{name}" if name else home.git.ask("symbolic-ref", "--quiet", "HEAD")
        if ref is None:
            raise USAGE(
                f"{path_as_text(home.root)} is on no branch", "Name the target with --into BRANCH."
            )
        self.ref = ref
        # Or git might read it as a revision, such as `main~1`.
        self._is_valid = not name or home.git.ask("check-ref-format", ref) is not None
        self.name = ref.removeprefix("refs/heads/")

    def tip(self) -> str:
        tip = self._home.git.commit(self.ref) if self._is_valid else None
        if tip is None:
            raise USAGE(
                f"{path_as_text(self._home.root)} has no branch {path_as_text(self.name)}",
                "Create it with `git branch`, or name another with --into.",
            )
        return tip

    def upstream_tip(self) -> str | None:
        upstream = self._home.git("for-each-ref", "--format=%(upstream)", self.ref)
        return self._home.git.commit(upstream) if upstream else None

    def require_room(self, old: str, new: str) -> None:
        """Raise CHECKOUT_IN_THE_WAY if going from `old` to `new` would overwrite user files."""
        if checkout := self._checkout():
            _already_written(checkout, old, new)

    def require_unedited(self, paths: list[str]) -> None:
        """Raise CHECKOUT_IN_THE_WAY if the user has uncommitted changes to one of `paths`."""
        if (checkout := self._checkout()) and (edited := _statuses(checkout).keys() & paths):
            raise _overlap(checkout, sorted(edited))

    def move(self, old: str, new: str, reason: str) -> bool:
        """Move the branch, and its checkout, from `old` to `new`. Return False if it had moved."""
        if self.tip() != old:
            return False
        checkout = self._checkout()
        if checkout:
            _write_files(checkout, old, new)
        # With fsync, since the worker's own branch is deleted next.
        durably = ("-c", "core.fsync=reference", "-c", "core.fsyncMethod=fsync")
        update = ("update-ref", "-m", reason, self.ref, new, old)
        done = (checkout or self._home).git.attempt(*durably, *update)
        if done.exit_code == 0:
            return True
        if self.tip() != old:
            return False
        if checkout:
            checkout.git(*_SWITCH_FILES, new, old, timeout=TRANSFER_SECONDS)
        raise TOOL_FAILED(
            f"git did not move {path_as_text(self.name)}: {done.stderr_text}",
            "Correct that, and repeat the command.",
        )

    def after_move(self, old: str, new: str) -> list[str]:
        """Update the checkout's submodules and run its post-merge hook. Return warnings."""
        checkout = self._checkout()
        if checkout is None:
            return []
        warnings = _update_submodules(checkout, old, new)
        checkout.git("update-ref", "ORIG_HEAD", old)  # The hook finds what has changed by this.
        if failure := run_hook(checkout, "post-merge", "0"):
            warnings.append(f"your post-merge hook failed: {failure}")
        if not self._trusted and find_hook(
            Checkout(checkout.root, checkout.common_dir), "post-merge"
        ):
            warnings.append(
                "your post-merge hook was not run, as it could run a sandboxed worker's code"
            )
        return warnings

    def _checkout(self) -> Checkout | None:
        """Return the worktree that has the branch checked out. Refuse if git is busy there."""
        for checkout in self._worktrees():
            if not os.path.exists(f"{checkout.root}/.git"):
                continue
            git_dir = checkout.git_dir
            if any(_first_line(f"{git_dir}/{f}") in (self.ref, self.name) for f in _RETURNS_TO):
                raise _unfinished(checkout, "rebase or bisect")
            if checkout.is_on(self.ref):
                for marker, operation in _UNFINISHED.items():
                    if os.path.exists(f"{git_dir}/{marker}"):
                        raise _unfinished(checkout, operation)
                return checkout if self._trusted else without_hooks(checkout)
        return None

    def _worktrees(self) -> Iterator[Checkout]:
        home = self._home
        # Ours comes first: git lists a wrong path for it if its git directory is elsewhere.
        yield home
        for line in home.git("worktree", "list", "--porcelain").splitlines():
            if line.startswith("worktree ") and line != f"worktree {home.root}":
                yield Checkout(line.removeprefix("worktree "), home.common_dir)


def _write_files(checkout: Checkout, old: str, new: str) -> None:
    git = checkout.git
    try:
        if written := _already_written(checkout, old, new):
            stage = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            git(*stage, stdin=git_filters.as_list(written), timeout=TRANSFER_SECONDS)
        # Otherwise a file that was only touched would count as edited.
        git.attempt("update-index", "-q", "--refresh", timeout=TRANSFER_SECONDS)
        git(*_SWITCH_FILES, old, new, timeout=TRANSFER_SECONDS)
    except OrcaError as error:
        if not TOOL_FAILED.matches(error):
            raise
        hint = "Correct that, and repeat the command."
        # git writes nothing if a file has edits, so what differs after this error is its own.
        if "unable to write file" in error.message:
            with suppress(OrcaError):
                broken = path_as_text(some_of(_sort_changed_files(checkout, old, new)[1]))
                hint = (
                    f"Is the disk full? git has left these half written: {broken}. Free some "
                    "space, `git restore` them or delete the new ones, and repeat the command."
                )
        raise CHECKOUT_IN_THE_WAY(error.message, hint) from error


def _already_written(checkout: Checkout, old: str, new: str) -> list[str]:
    """Return the uncommitted files that are as `new` has them. Refuse if others are in the way."""
    written, overlapping = _sort_changed_files(checkout, old, new)
    if overlapping:
        raise _overlap(checkout, overlapping)
    return written


def _sort_changed_files(checkout: Checkout, old: str, new: str) -> tuple[list[str], list[str]]:
    """Return the uncommitted files that are as `new` has them, and those that are in its way."""
    changes = changed_paths(checkout.git, old, new)
    statuses = _statuses(checkout)
    written, overlapping = [], []
    for path, (old_mode, new_mode, _, new_sha, letter) in changes.items():
        place, status = f"{checkout.root}/{path}", statuses.get(path)
        if _SUBMODULE_MODE in (old_mode, new_mode):
            continue
        if letter == "A":
            # git itself would overwrite an ignored file, such as .env, without a word.
            overlapping += _untracked_in_the_way(checkout, path, changes)
        if status is None and not (letter == "A" and _is_file(place)):
            continue
        is_partly_staged = status is not None and status[0] not in " ?" and status[1] != " "
        wanted = None if letter == "D" else new_sha
        if _blob_on_disk(checkout, path) == wanted and not is_partly_staged:
            if status is None or status[0] in " ?":
                written.append(path)
        else:
            overlapping.append(path)
    return written, overlapping


def _untracked_in_the_way(
    checkout: Checkout, path: str, changes: dict[str, list[str]]
) -> list[str]:
    """Return the untracked files where `path` needs a directory, or is to replace one."""
    if _is_directory(f"{checkout.root}/{path}"):
        inside = checkout.git("--literal-pathspecs", "ls-files", "-z", "--others", "--", path)
        return inside.split("\0")[:-1]
    while path := os.path.dirname(path):
        if path not in changes and _is_file(f"{checkout.root}/{path}"):
            return [path]
    return []


def _is_directory(place: str) -> bool:
    return os.path.isdir(place) and not os.path.islink(place)


def _is_file(place: str) -> bool:
    return os.path.lexists(place) and not _is_directory(place)


def _blob_on_disk(checkout: Checkout, path: str) -> str | None:
    place = f"{checkout.root}/{path}"
    if os.path.islink(place):
        return checkout.git("hash-object", "--stdin", stdin=os.fsencode(os.readlink(place)))
    if os.path.isfile(place):
        return checkout.git("hash-object", "--", path, timeout=TRANSFER_SECONDS)
    return None


def _statuses(checkout: Checkout) -> dict[str, str]:
    """Return the two letters of `git status --short` for each path that it lists."""
    shown = (
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=all",
    )
    entries = checkout.git("status", *shown, timeout=TRANSFER_SECONDS).split("\0")
    return {entry[3:]: entry[:2] for entry in entries if entry}


def _update_submodules(checkout: Checkout, old: str, new: str) -> list[str]:
    """Move each submodule that the user had left where `old` has it. Name the others."""
    behind = []
    for path, (_, mode, old_sha, _, _) in changed_paths(checkout.git, old, new).items():
        if mode != _SUBMODULE_MODE:
            continue
        place = f"{checkout.root}/{path}"
        is_unmoved = os.path.exists(f"{place}/.git") and Git(place).commit("HEAD") == old_sha
        update = ("submodule", "update", "--recursive", "--no-fetch", "--", path)
        if not is_unmoved or checkout.git.attempt(*update, timeout=TRANSFER_SECONDS).exit_code:
            behind.append(path)
    if not behind:
        return []
    command = ["git", "-C", checkout.root, "submodule", "update", "--init", "--recursive", "--"]
    return [path_as_text(f"to check out the new submodules: {shlex.join([*command, *behind])}")]


def _first_line(path: str) -> str | None:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return os.fsdecode(file.readline()).strip()
    return None


def _overlap(checkout: Checkout, paths: list[str]) -> OrcaError:
    named = some_of(list(dict.fromkeys(paths)))
    return CHECKOUT_IN_THE_WAY(
        path_as_text(f"it changes files that you have not committed in {checkout.root}: {named}"),
        "Commit them, or move them away, and repeat the command.",
    )


def _unfinished(checkout: Checkout, operation: str) -> OrcaError:
    return CHECKOUT_IN_THE_WAY(
        f"a {operation} of the target is under way in {path_as_text(checkout.root)}",
        "Finish or abort it, and repeat the command.",
    )
