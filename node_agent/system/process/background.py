"""Starting a process of this build that outlives its caller: the queue's, a check's, a notifier."""

import os
import subprocess
import threading
from collections.abc import Mapping

from node_agent.system.process.ownership import TAG
from node_agent.system.store import build

_OF_THE_CALLERS_TERMINAL = ("TMUX", "TMUX_PANE", "STY")


def start(
    role: str,
    *arguments: str,
    tag: str,
    lock_fd: int | None = None,
    env: Mapping[str, str] = os.environ,
) -> None:
    """Start that entry point. It inherits `lock_fd`, and gets its number as a last argument.

    With a `tag` of its own, it is spared when a job that happened to start it is stopped, and is
    not taken for a process that the job has left behind.
    """
    inherited = [] if lock_fd is None else [lock_fd]
    variables = {name: text for name, text in env.items() if name not in _OF_THE_CALLERS_TERMINAL}
    child = subprocess.Popen(
        [*build.entry_argv(role), *arguments, *map(str, inherited)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=inherited,
        cwd="/",
        env=variables | {TAG: tag},
        start_new_session=True,
    )
    # A connection can outlive the child, which would then stay as a zombie.
    threading.Thread(target=child.wait, daemon=True).start()
