"""Files such as `.env` that the PM copies into a worktree. They must never reach a commit.

Their contents are only ever in a checkout. Their names are listed in the worktree's records.
"""

import os
import re
import stat
from contextlib import suppress

from node_agent.protocol.trees import CopiedFile
from node_agent.system.store import beneath, durable
from node_agent.system.store.text import some_of
from node_agent.system.tools.git import Git
from node_agent.workers.agents import secrets
from node_agent.workers.repos import clones, worktrees
from node_agent.workers.repos.worktrees import Worktree

# Keys are in small files. A copied data set could yield thousands, and slow the log down.
_MAX_SEARCHED_BYTES = 64 << 10


class _Copied(durable.Record):
    # Each file's ctime in nanoseconds once it was written, by its path.
    written_at: dict[str, int] = {}


def place(worktree: Worktree, files: list[CopiedFile]) -> list[str]:
    """Write the files into a worktree in which nothing has run yet, with git ignoring them.

    Return any warnings.
    """
    if not files:
        return []
    free = [file for file in files if _is_free(worktree.path, file.path)]
    with clones.locked(worktree.clone):
        # What makes the PM ignore a file may be uncommitted, or in the user's own settings.
        rules = [_exclude_rule(file.path) for file in free]
        for common_dir in {worktree.common_dir, worktree.repository.common_dir}:
            worktrees.exclude(common_dir, rules)
    ignored = _ignored(worktree.git(), [file.path for file in free])
    written = {file.path: _write(worktree.path, file) for file in free if file.path in ignored}
    durable.write_json(_list_path(worktree), _Copied(written))
    if skipped := [file.path for file in files if file.path not in written]:
        reason = "the worker's commit has something there, or a `!` rule stops git ignoring it"
        return [f"not copied: {some_of(skipped)}, because {reason}"]
    return []


def paths(worktree: Worktree) -> list[str]:
    return list(_read_list(worktree))


def read(worktree: Worktree, max_bytes: int = -1) -> list[CopiedFile]:
    """Return the copied files as they now are, less any that are gone or have become links."""
    files = []
    for path in paths(worktree):
        source = f"{worktree.path}/{path}"
        with suppress(OSError), open(beneath.open_file(worktree.path, source), "rb") as file:
            mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
            files.append(CopiedFile(path, mode, file.read(max_bytes)))
    return files


def keys(worktree: Worktree) -> list[str]:
    """Return the secrets in the copied files, which must be hidden wherever output is kept."""
    texts = (f.data.decode(errors="ignore") for f in read(worktree, _MAX_SEARCHED_BYTES))
    return secrets.longest_first(key for text in texts for key in secrets.keys_in_text(text))


def copy_into(checkout: str, worktree: Worktree) -> None:
    """Give a scratch checkout the worktree's copied files, which its commands may need."""
    for file in read(worktree):
        if _is_free(checkout, file.path):
            _write(checkout, file)


def unchanged(worktree: Worktree) -> list[str]:
    """Return the files that are still as the PM sent them, which a cleanup need not keep."""
    found = []
    for path, written_at in _read_list(worktree).items():
        with suppress(OSError):
            if os.lstat(f"{worktree.path}/{path}").st_ctime_ns == written_at:
                found.append(path)
    return found


def committed(worktree: Worktree, start: str, tip: str) -> list[str]:
    """Return the copied files that a commit after `start` holds, as after `git add --force`."""
    if not (copied := paths(worktree)):
        return []
    shown = ("--format=", "--name-only", "-z", "--no-renames", "--no-show-signature")
    selection = ("--full-history", "-c", "--diff-filter=d", f"{start}..{tip}", "--")
    named = worktree.clone.git("log", *shown, *selection, *(f":(literal){path}" for path in copied))
    return sorted({name.strip("\n") for name in named.split("\0")} & {*copied})


def unstage(git: Git, worktree: Worktree, head: str) -> None:
    """Take the copied files out of `git`'s index, a scratch one, unless `head` has them too."""
    if copied := paths(worktree):
        added = git("diff-index", "--cached", "--name-only", "-z", "--diff-filter=A", head, "--")
        removals = (f"0 {'0' * len(head)}\t{path}\0" for path in {*added.split("\0")} & {*copied})
        git("update-index", "-z", "--index-info", stdin="".join(removals).encode())


def _is_free(root: str, path: str) -> bool:
    """Return whether nothing is at `path`, and the way there passes through no link or file."""
    target = f"{root}/{path}"
    if ".git" in path.lower().split("/") or os.path.realpath(target) != target:
        return False
    try:
        os.lstat(target)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _exclude_rule(path: str) -> str:
    # A rule is one line, so a line break in a name can only be matched as "any character".
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", path))


def _ignored(git: Git, candidates: list[str]) -> set[str]:
    # `./` keeps a name that starts with a colon from being read as pathspec magic.
    asked = "".join(f"./{path}\0" for path in candidates).encode()
    answer = git.attempt("check-ignore", "-z", "--stdin", stdin=asked).text
    return {path.removeprefix("./") for path in answer.split("\0")}


def _write(root: str, file: CopiedFile) -> int:
    """Write one file with its mode, whatever the umask, and return its ctime."""
    target = f"{root}/{file.path}"
    durable.make_directories(os.path.dirname(target), 0o777)
    durable.write_file(target, file.data, sync=False)
    os.chmod(target, file.mode)
    return os.lstat(target).st_ctime_ns


def _read_list(worktree: Worktree) -> dict[str, int]:
    return (durable.read_if_intact(_list_path(worktree), _Copied) or _Copied()).written_at


def _list_path(worktree: Worktree) -> str:
    return f"{worktree.records_dir}/orca-copied-files.json"
