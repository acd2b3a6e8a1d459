"""Reading the untracked files that go from the PM's checkout into each worktree, such as `.env`."""

import os
import stat
from functools import cached_property

from controller.repository import project_file
from controller.repository.local import Repository
from node_agent.protocol.errors import BAD_CONFIG, TOO_LARGE
from node_agent.protocol.trees import CopiedFile
from node_agent.system.store.text import path_as_text, some_of

INCLUDE_FILE = ".worktreeinclude"
_MAX_FILES = 1000
_MAX_BYTES = 16 << 20
_NARROW_IT = (
    f"Name less in `copy` of {project_file.NAME} and in {INCLUDE_FILE}. "
    "Let `setup` install or download what is large."
)


class CopyList:
    """The files that the project file's `copy` and `.worktreeinclude` select."""

    def __init__(self, here: Repository) -> None:
        self._here = here
        self.warnings: list[str] = []

    @cached_property
    def paths(self) -> list[str]:
        """Their paths from the top of the checkout. A tracked file is never among them."""
        found = self._included()
        for pattern in self._here.settings.copy:
            found += self._matching(pattern)
        paths = sorted(set(found))
        if len(paths) > _MAX_FILES:
            raise TOO_LARGE(
                f"{len(paths):,} files are to be copied into the worktree ({some_of(paths)}); "
                f"the limit is {_MAX_FILES:,}",
                _NARROW_IT,
            )
        return paths

    def read(self) -> list[CopiedFile]:
        """Return the files with their contents. A link is followed, since it may lead outside."""
        files, unusable, room = [], [], _MAX_BYTES
        for path in self.paths:
            source = f"{self._here.root}/{path}"
            if not os.path.isfile(source) or path != path_as_text(path):
                unusable.append(path)
                continue
            try:
                with open(source, "rb") as file:
                    data, mode = file.read(room + 1), os.fstat(file.fileno()).st_mode
            except OSError as error:
                raise BAD_CONFIG(
                    f"{source} is to be copied into the worktree, and cannot be read: "
                    f"{error.strerror}",
                    "Correct its permissions, or stop naming it.",
                ) from error
            if (room := room - len(data)) < 0:
                raise TOO_LARGE(
                    f"with {some_of([path])}, the files to copy are over {_MAX_BYTES >> 20} MiB",
                    _NARROW_IT,
                )
            files.append(CopiedFile(path, stat.S_IMODE(mode) & 0o777, data))
        if unusable:
            self.warnings.append(
                f"not copied: {some_of(unusable)}. Only files with UTF-8 names can be"
            )
        return files

    def _included(self) -> list[str]:
        """Return what `.worktreeinclude` selects. It has the syntax of `.gitignore`."""
        lines = project_file.read_text(f"{self._here.root}/{INCLUDE_FILE}").split("\n")
        patterns = [line.rstrip() for line in lines if line.strip() and not line.startswith("#")]
        if not patterns:
            return []
        return self._list("--others", "--ignored", *(f"--exclude={each}" for each in patterns))

    def _matching(self, pattern: str) -> list[str]:
        """Return what one entry of `copy` selects: a file, a directory or a glob, from the top."""
        name = os.path.normpath(pattern.strip())
        pathspecs = ("--", f":(glob){name}", f":(glob){name}/**")
        found = self._list("--others", *pathspecs)
        if not found and not self._list("--cached", *pathspecs):
            self.warnings.append(
                f"{project_file.NAME} says to copy {pattern}, which your checkout does not have"
            )
        return found

    def _list(self, *arguments: str) -> list[str]:
        listed = self._here.git("ls-files", "-z", *arguments).split("\0")
        # One that ends with a slash is another repository, such as a worktree of the user's.
        return [path for path in listed if path and not path.endswith("/")]
