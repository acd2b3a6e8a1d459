"""Making a sandboxed worker's own repository, which borrows the objects of the node's clone.

It is what `git clone --shared` makes, except that it looks like a worktree from inside: `origin`
is the real origin, and the config, hooks and ignore rules are those of the node's clone.
"""

import os
import re

from node_agent.system.store import disk, durable
from node_agent.system.tools.git import Checkout, Git, unconfined

_KINDS_OF_REF = ("refs/heads", "refs/remotes", "refs/tags")
_OF_A_WORKER = re.compile(r"refs/(heads|remotes)/node-[^/]+/")
# Copies, because the worker may change them.
_COPIED = ("info/exclude", "info/attributes", "info/sparse-checkout", "shallow", "git-crypt")
_CONFIG = """\
[include]
\tpath = {config}
\tpath = {worktree_config}
[core]
\tbare = false
\tlogAllRefUpdates = true
# A repack drops the objects that the clone has too, and the clone may later prune those.
[gc]
\tauto = 0
[maintenance]
\tauto = false
[lfs]
\tstorage = lfs
# Signing keys and their agents are out of the sandbox's reach.
[commit]
\tgpgSign = false
[tag]
\tgpgSign = false
"""


def create(clone: Checkout, path: str, git_dir: str, sha: str, branch: str | None) -> None:
    """Make the repository for the directory `path`, with HEAD at `sha` and no files yet."""
    for directory in (path, os.path.dirname(git_dir)):
        durable.make_directories(directory, 0o777)
    formats = {
        "GIT_DEFAULT_HASH": "sha256" if len(sha) > 40 else "sha1",
        "GIT_DEFAULT_REF_FORMAT": "files",
    }
    git = Git(path, env=formats, wrap=unconfined)
    git("init", "--quiet", "--template=", f"--separate-git-dir={git_dir}", ".")
    _write(f"{git_dir}/objects/info/alternates", f"{clone.common_dir}/objects\n")
    config = _CONFIG.format(
        config=_quoted(f"{clone.common_dir}/config"),
        worktree_config=_quoted(f"{clone.common_dir}/config.worktree"),
    )
    with open(f"{git_dir}/config", "rb") as file:
        _write(f"{git_dir}/config", os.fsdecode(file.read()) + config)
    _copy_refs(clone, git_dir)
    if branch:
        _write(f"{git_dir}/refs/heads/{branch}", f"{sha}\n")
    _write(f"{git_dir}/HEAD", f"ref: refs/heads/{branch}\n" if branch else f"{sha}\n")
    for name in _COPIED:
        _copy(f"{clone.common_dir}/{name}", f"{git_dir}/{name}")
    _copy_hooks(f"{clone.common_dir}/hooks", f"{git_dir}/hooks")


def _copy_hooks(source: str, destination: str) -> None:
    disk.make_directory(destination, 0o777)
    for name in durable.list_directory(source):
        if os.path.islink(hook := f"{source}/{name}"):  # It may look for files beside its target.
            disk.symlink(os.path.realpath(hook), f"{destination}/{name}")
        elif not name.endswith(".sample"):
            _copy(hook, f"{destination}/{name}")


def _copy_refs(clone: Checkout, git_dir: str) -> None:
    """Copy the branches, remote branches and tags, less those of workers, which come and go."""
    shown = "--format=%(objectname) %(refname) %(symref)"
    packed = []
    for line in clone.git("for-each-ref", shown, *_KINDS_OF_REF).split("\n"):
        sha, _, names = line.partition(" ")
        ref, _, target = names.partition(" ")
        if target:
            _write(f"{git_dir}/{ref}", f"ref: {target}\n")
        elif ref and not _OF_A_WORKER.match(ref):
            packed.append(f"{sha} {ref}\n")
    _write(f"{git_dir}/packed-refs", "".join(packed))


def _copy(source: str, destination: str) -> None:
    if os.path.isdir(source):
        for name in os.listdir(source):
            _copy(f"{source}/{name}", f"{destination}/{name}")
    elif os.path.isfile(source):
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        with open(source, "rb") as file:
            mode = os.fstat(file.fileno()).st_mode & 0o777
            durable.write_file(destination, file.read(), mode=mode, sync=False)


def _write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    durable.write_file(path, os.fsencode(text), mode=0o666, sync=False)


def _quoted(path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
