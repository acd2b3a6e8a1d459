"""What a push leaves out. git itself is asked, so every rule means what it means to git."""

import os
import tempfile

from node_agent.protocol.errors import TOOL_FAILED, TOOL_MISSING
from node_agent.system.process import programs
from node_agent.system.store.sandboxed_names import is_sandboxed

_GIT_SECONDS = 120
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
_NO_IGNORE_HINT = "Or push everything, with --no-ignore."


class Ignores:
    """Says which paths of one tree are ignored.

    The tree may be in a repository, hold some, or only have .gitignore files.
    """

    def __init__(self, root: str) -> None:
        self._root = os.path.realpath(root)
        self._ignored: set[str] = set()
        # For each directory seen, whether git has answered for all that it holds.
        self._answered: dict[str, bool] = {}

    def __call__(self, relative: str) -> bool:
        self._look_at(os.path.dirname(relative))
        return relative in self._ignored

    def _look_at(self, relative: str) -> bool:
        if relative not in self._answered:
            directory = os.path.join(self._root, relative)
            answered = bool(relative) and self._look_at(os.path.dirname(relative))
            names: list[str] = []
            if _is_repository(directory) or (not relative and _belongs_to_repository(directory)):
                names, answered = _ignored_in(directory), True
            elif not answered and os.path.isfile(f"{directory}/.gitignore"):
                names, answered = _ignored_without_repository(directory), True
            self._ignored.update(os.path.join(relative, name.rstrip("/")) for name in names)
            self._answered[relative] = answered
        return self._answered[relative]


def _is_repository(directory: str) -> bool:
    return os.path.isfile(f"{directory}/.git") or os.path.isfile(f"{directory}/.git/HEAD")


def _belongs_to_repository(directory: str) -> bool:
    """Return whether the directory is inside a repository that does not ignore it.

    Whoever names an ignored directory wants it pushed.
    """
    parent = os.path.realpath(directory)
    while not _is_repository(parent):
        if parent == "/":
            return False
        parent = os.path.dirname(parent)
    below = os.path.relpath(directory, parent)
    return _git(parent, "check-ignore", "-q", f"./{below}", allowed=(0, 1)).exit_code == 1


def _ignored_in(directory: str, *options: str) -> list[str]:
    return os.fsdecode(_git(directory, *options, *_LIST_IGNORED).stdout).split("\0")[:-1]


def _ignored_without_repository(directory: str) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="orca-") as empty:
        _git(empty, "init", "-q", "--template=")
        return _ignored_in(directory, f"--git-dir={empty}/.git", "--work-tree=.")


def _git(directory: str, *arguments: str, allowed: tuple[int, ...] = (0,)) -> programs.Finished:
    if not (git := programs.find("git")):
        raise TOOL_MISSING(
            "git is needed here to read .gitignore", f"Install it. {_NO_IGNORE_HINT}"
        )
    if is_sandboxed(directory):
        raise TOOL_FAILED(
            f"{directory} is a sandboxed worker's, so git may not run there unconfined",
            _NO_IGNORE_HINT,
        )
    # A hook that runs us has set these for its own repository.
    unset = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    finished = programs.run([git, *arguments], timeout=_GIT_SECONDS, env=env, cwd=directory)
    if finished.exit_code not in allowed:
        raise TOOL_FAILED(
            f"git cannot say what {directory} ignores: {finished.stderr_text}",
            f"Fix that. {_NO_IGNORE_HINT}",
        )
    return finished
