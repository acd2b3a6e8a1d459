"""Showing long text as git would: through the user's pager, and in the user's colours."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

from controller.cli import output
from node_agent.system.store.sandboxed_names import is_sandboxed

RESET = "\x1b[m"
# What git sets when the user has not: quit on a short text, and pass colours through.
_PAGER_DEFAULTS = {"LESS": "FRX", "LV": "-c"}
_GIT_SECONDS = 10


def page(chunks: Iterable[str], git_command: str) -> None:
    """Write `chunks`, which must be safe for a terminal, through that git command's pager."""
    pager = _pager_of(git_command) if sys.stdout.isatty() else None
    if pager is None:
        for chunk in chunks:
            output.raw(chunk.encode())
        return
    env = _PAGER_DEFAULTS | dict(os.environ)
    process = subprocess.Popen(pager, shell=True, stdin=subprocess.PIPE, env=env)
    assert process.stdin is not None
    # Ctrl-C belongs to the pager, which would otherwise be left fighting the shell for the keys.
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with suppress(BrokenPipeError), process.stdin:  # The user has quit before the end.
            for chunk in chunks:
                process.stdin.write(chunk.encode())
                process.stdin.flush()
    finally:
        exit_code = process.wait()
        signal.signal(signal.SIGINT, before)
    if exit_code in (126, 127):
        raise output.OutputError(f"the pager `{pager}` did not start; set GIT_PAGER to another")


def wants_colour(setting: str) -> bool:
    """Return whether git would use colour here, given a setting such as `color.diff`."""
    if os.environ.get("NO_COLOR"):
        return False
    is_terminal = str(sys.stdout.isatty()).lower()
    return _ask_git("config", "--get-colorbool", setting, is_terminal) == "true"


def colour(setting: str, default: str) -> str:
    """Return the escape code for a setting such as `color.diff.new`."""
    return _ask_git("config", "--get-color", setting, default)


def _pager_of(git_command: str) -> str | None:
    own = _ask_git("config", "--get", f"pager.{git_command}")
    if own.lower() in ("false", "no", "off", "0"):
        return None
    is_a_command = own.lower() not in ("", "true", "yes", "on", "1")
    pager = own if is_a_command and "GIT_PAGER" not in os.environ else _ask_git("var", "GIT_PAGER")
    return None if pager in ("", "cat") else pager


def _ask_git(*arguments: str) -> str:
    """Return what git prints in the user's own environment, which our `Git` would filter."""
    with suppress(OSError, subprocess.TimeoutExpired):
        # In a sandboxed worker's tree, the pager would be the worker's choice.
        argv = ["git", *(["-C", "/"] if is_sandboxed(os.curdir) else []), *arguments]
        done = subprocess.run(
            argv, capture_output=True, text=True, timeout=_GIT_SECONDS, check=False
        )
        return done.stdout.strip()
    return ""
