"""Describing the PM's checkout to a node, and what of the PM's work a worker will not get."""

import os
import shlex
from collections.abc import Collection

from controller.repository import project_file
from controller.repository.copy_list import INCLUDE_FILE
from controller.repository.local import Repository
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.repos import Repo, without_credentials
from node_agent.protocol.trees import PmCheckout
from node_agent.system.store.text import path_as_text, some_of
from node_agent.system.tools import git_filters, git_lfs


def describe(here: Repository) -> PmCheckout:
    """Return the tags and git settings that a node copies from the PM's checkout.

    Call this after the fetch of the base, which may bring new tags.
    """
    config = here.git.config()
    return PmCheckout(
        tags=here.git.tags(),
        config={
            path_as_text(key): path_as_text(without_credentials(value))
            for key, value in config.items()
            if _affects_a_checkout(key, value)
        },
        filters=git_filters.configured(config),
        origin_head=here.git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"),
        is_shallow=os.path.exists(f"{here.common_dir}/shallow"),
    )


def _affects_a_checkout(key: str, value: str) -> bool:
    section, name = key.partition(".")[0], key.rpartition(".")[2]
    if section == "remote":  # A directory of the PM's means nothing on a node.
        return name == "url" and key != "remote.origin.url" and ":" in value.partition("/")[0]
    if key == "core.hookspath":  # Hooks outside the tree are the user's own, not the project's.
        return not value.startswith(("/", "~", ".git/"))
    if section == "submodule":
        return name in ("url", "update", "active")
    return key in git_lfs.SELECTION_KEYS


def left_out(here: Repository, repo: Repo, copied: Collection[str]) -> list[str]:
    """Return a warning for each kind of the PM's own work that the base commit lacks."""
    try:
        warnings = [*_commits_left_out(here, repo), *edits_left_out(here, copied)]
    except OrcaError as error:
        warnings = [f"what of your work the worker lacks is unknown: {error.message}"]
    return [path_as_text(warning) for warning in warnings]


def _commits_left_out(here: Repository, repo: Repo) -> list[str]:
    git, base = here.git, repo.base_branch
    current = git.ask("symbolic-ref", "--quiet", "HEAD") or "HEAD"
    warnings = []
    for ref in dict.fromkeys([current, f"refs/heads/{base}"]):
        if (tip := git.commit(ref)) in (None, repo.base_sha):
            continue
        if count := int(git("rev-list", "--count", f"{repo.base_sha}..{tip}")):
            branch = ref.removeprefix("refs/heads/")
            where = "your detached HEAD" if ref == "HEAD" else f"your branch {branch}"
            unpushed = here.origin_url and git("rev-list", "-1", ref, "--not", "--remotes", "--")
            commits = f"{count} {'unpushed ' if branch == base and unpushed else ''}commit"
            warnings.append(
                f"the worker starts from {base}, without {commits}{'s' * (count > 1)} of {where}. "
                f"To start from there, spawn with --from {shlex.quote(branch)}"
            )
    return warnings


def edits_left_out(here: Repository, copied: Collection[str]) -> list[str]:
    """Return a warning if there are uncommitted files, other than those that are `copied`."""
    if here.root == here.common_dir:  # A bare repository has no files to edit.
        return []
    shown = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
    entries = [entry for entry in here.git("status", *shown).split("\0") if entry]
    edited = [entry[3:] for entry in entries if not entry.startswith("??")]
    delivered = {*copied, project_file.NAME, INCLUDE_FILE}
    untracked = [e[3:] for e in entries if e.startswith("??") and e[3:] not in delivered]
    parts = [
        f"{kind} ({some_of(paths)})"
        for kind, paths in (("uncommitted edits", edited), ("untracked files", untracked))
        if paths
    ]
    if not parts:
        return []
    return [f"the worker does not get your {' or '.join(parts)}. To add them, spawn with --dirty"]
