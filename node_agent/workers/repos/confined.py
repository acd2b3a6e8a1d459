"""Running git and commands in a sandboxed worker's tree, where nothing can be trusted.

Whatever the worker has planted there, a filter or a hook, runs with the worker's own rights.
What comes back, on stdout or in a file, is the worker's word.
"""

import os
import shlex
from typing import BinaryIO

from node_agent.protocol.run import Command
from node_agent.system.process import programs
from node_agent.system.store import beneath, durable
from node_agent.system.tools.git import Checkout, Git, Wrap
from node_agent.workers.sandbox import confinement, wrapping

# The shell functions of `shell_init` arrive on descriptor 3, and the command on 4.
_INNER_SCRIPT = 'eval "$(cat <&3)" 2>/dev/null; eval "exec 3<&- 4<&-; $(cat <&4)"'


class ConfinedRepository(Checkout):
    """A git directory of the worker's. Our own files about it are kept out of its reach."""

    def __init__(self, git_dir: str, git: Git, tree: str, records_dir: str) -> None:
        super().__init__(git_dir, git_dir)
        self._tree = tree
        self.git = git
        self.orchestration_dir = records_dir

    def open_file(self, path: str) -> BinaryIO:
        """Open a regular file, to which no symbolic link leads."""
        is_record = path.startswith(f"{self.orchestration_dir}/")
        root = self.orchestration_dir if is_record else self._tree
        return open(beneath.open_file(root, path), "rb")


def wrap(
    job_id: str,
    tree: str,
    git_dir: str,
    records_dir: str,
    argv: list[str],
    *,
    offline: bool,
    workdir: str | None,
) -> list[str]:
    """Confine `argv` as the worker of that job is confined, but to this tree and git directory."""
    # Indexes, diffs and bundles pass through here. The agent itself cannot write it.
    scratch = f"{records_dir}/scratch"
    if os.path.isdir(records_dir):
        durable.make_directories(scratch)
    # A cleanup moves the tree away before it has finished with the git directory.
    first, *others = [path for path in (tree, git_dir, scratch) if os.path.isdir(path)] or [tree]
    confined = confinement.require(job_id)
    return wrapping.wrap(
        confined, argv, tree=first, workdir=workdir, writable=others, offline=offline
    )


def command(inner: Command, wrap: Wrap) -> Command:
    """Return a command for `oneoff.run` that runs `inner` in the sandbox, after `shell_init`."""
    # The wrapper must not start in the tree. It goes back there once it is inside.
    if not isinstance(inner, str):
        return f"builtin cd / && exec {shlex.join(wrap(list(inner)))}"
    shell = shlex.join(wrap([programs.require("bash"), "-c", _INNER_SCRIPT, "bash"]))
    return f"builtin cd / && exec {shell} 3< <(declare -f) 4< <(printf %s {shlex.quote(inner)})"
