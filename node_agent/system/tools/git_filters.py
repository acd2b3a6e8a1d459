"""git's clean and smudge filters: which files have one, and the environment that they run in."""

import os
from collections.abc import Iterable, Mapping
from functools import cache

from node_agent.system.store import durable
from node_agent.system.tools.git import NO_HOOKS, Git

LFS = "lfs"
_FILE = "orca-filters.json"


class _Environment(durable.Record):
    """What a worktree's filters need. It holds no other variable, since any may be a key."""

    path: str
    # git-lfs and git-crypt need only the PATH. Of other filters we cannot know.
    needs_login: bool


def configured(config: Mapping[str, str]) -> list[str]:
    """Return the names of the filters that a git config defines."""
    keys = (key.removeprefix("filter.") for key in config if key.startswith("filter."))
    return sorted({key.rpartition(".")[0] for key in keys} - {""})


def without_user_programs(git: Git) -> list[str]:
    """Return the options with which git writes files as they are stored, and runs no hook."""
    options = list(NO_HOOKS)
    for name in configured(git.config()):
        for setting in ("process=", "smudge=", "clean=", "required=false"):
            options += ["-c", f"filter.{name}.{setting}"]
    return options


def filtered_files(git: Git) -> dict[str, list[str]]:
    """Return the checked-out files that have a filter, by the filter's name."""
    entries = git("ls-files", "-z", "-t", "--", ".", ":(exclude,attr:!filter)").split("\0")
    paths = [entry[2:] for entry in entries if entry.startswith("H")]
    files: dict[str, list[str]] = {}
    if paths:
        fields = git("check-attr", "-z", "--stdin", "filter", stdin=as_list(paths)).split("\0")
        for path, name in zip(fields[0::3], fields[2::3], strict=False):
            if name not in ("set", "unset", "unspecified"):
                files.setdefault(name, []).append(path)
    return files


def as_list(paths: Iterable[str]) -> bytes:
    """Encode paths for git's `-z --stdin`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def is_git_crypt(name: str) -> bool:
    return name == "git-crypt" or name.startswith("git-crypt-")


def save_environment(git_dir: str, path: str, names: Iterable[str]) -> None:
    """Record how a later `git status` or `git add` in this worktree can run these filters."""
    needs_login = any(name != LFS and not is_git_crypt(name) for name in names)
    durable.write_json(f"{git_dir}/{_FILE}", _Environment(path, needs_login))


def saved_environment(git_dir: str) -> dict[str, str] | None:
    """Return the environment for git in a worktree that has filters, or None if it has none."""
    saved = durable.read_record(f"{git_dir}/{_FILE}", _Environment)
    if saved is None:
        return None
    return {**os.environ, **(_login_environment() if saved.needs_login else {}), "PATH": saved.path}


@cache
def _login_environment() -> dict[str, str]:
    from node_agent.system.process import login

    return login.environment()
