"""Finding and running other programs, always with a time limit."""

import os
import select
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

import msgspec

from node_agent.protocol.errors import TOOL_FAILED, TOOL_MISSING, this_machine
from node_agent.system.store import durable, host, paths

if TYPE_CHECKING:
    from subprocess import Popen

# About 24 days, which is all that poll() takes.
_LONGEST_POLL_MS = 2**31 - 1


class _Recorded(durable.Record):
    """What the installer learnt from a login shell, so that no connection has to start one."""

    search_path: list[str] = []
    programs: dict[str, str] = {}


class _Provisioned(_Recorded):
    """What `provision` learnt from the whole login: the interactive shell and `shell_init` too."""

    is_cache = True


class Finished(msgspec.Struct):
    exit_code: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout).rstrip("\n")

    @property
    def stderr_text(self) -> str:
        """The end of its stderr for a message, or else of its stdout, or else its exit code."""
        said = (self.stderr or self.stdout)[-2000:].decode(errors="replace").strip()
        return said or f"exit code {self.exit_code}"


@cache
def _recorded() -> _Recorded:
    path = f"{paths.launchers_dir()}/tools.json"
    # It is only a cache of where to look.
    return durable.read_if_intact(path, _Recorded) or _Recorded()


def _provisioned_file() -> str:
    return f"{host.state_dir()}/programs.json"


def _provisioned() -> _Provisioned:
    return durable.read_if_intact(_provisioned_file(), _Provisioned) or _Provisioned()


def remember(path: str, chosen: dict[str, str]) -> None:
    """Have `find` prefer the `chosen` programs, and look on `path` when all else fails."""
    record = _Provisioned(search_path=path.split(":"), programs=chosen)
    if record != _provisioned():
        durable.write_json(_provisioned_file(), record, sync=False)


def widened_path(path: str) -> str:
    """Return `path`, followed by the other directories where the installer looked for programs."""
    return ":".join(filter(None, dict.fromkeys([*path.split(":"), *_recorded().search_path])))


def find(name: str, path: str | None = None) -> str | None:
    """Find a program on `path` if given, or else wherever this machine is known to keep it."""
    if "/" in name:
        candidates = [os.path.expanduser(name)]
    elif path is not None:
        candidates = [f"{directory}/{name}" for directory in path.split(":") if directory]
    else:
        provisioned = _provisioned()
        for record in (provisioned, _recorded()):
            if os.access(known := record.programs.get(name, ""), os.X_OK):
                return known
        usual = widened_path(os.environ.get("PATH", os.defpath))
        return find(name, ":".join([usual, *provisioned.search_path]))
    return next((c for c in candidates if os.path.isfile(c) and os.access(c, os.X_OK)), None)


def find_any(names: Sequence[str], path: str | None = None) -> str | None:
    """Like `find`, for the first of several names under which a program may be installed."""
    return next(filter(None, (find(name, path) for name in names)), None)


def require(name: str, path: str | None = None) -> str:
    found = find(name, path)
    if found is None:
        raise TOOL_MISSING(
            f"{name} was not found on {this_machine()}",
            "Install it there (conda or Homebrew will do), then run `orca-ctl provision` again.",
        )
    return found


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    stdin: bytes = b"",
    pass_fds: Sequence[int] = (),
    before_exec: Callable[[], None] | None = None,
) -> Finished:
    """Run a program to its end, with no terminal to ask questions on. A hang is TOOL_FAILED."""
    import subprocess

    # Files, not pipes: a daemon that the program leaves behind would hold a pipe open.
    source, out, err = (scratch_file(data) for data in (stdin, b"", b""))
    with open(source, "rb"), open(out, "rb") as stdout, open(err, "rb") as stderr:
        child = subprocess.Popen(
            argv,
            stdin=source,
            stdout=out,
            stderr=err,
            env=env,
            cwd=cwd,
            pass_fds=pass_fds,
            start_new_session=True,
            preexec_fn=before_exec,
        )
        try:
            _wait(child, timeout)
        finally:
            if hung := child.returncode is None:
                _end_group(child)
        if hung:
            raise TOOL_FAILED(f"{os.path.basename(argv[0])} did not finish within {timeout:g} s")
        stdout.seek(0)
        stderr.seek(0)
        return Finished(child.returncode, stdout.read(), stderr.read())


def _wait(child: "Popen[bytes]", seconds: float) -> None:
    """Wait for a child. `Popen.wait(timeout)` polls, which adds half again to a short command."""
    try:
        ended = os.pidfd_open(child.pid)
    except (AttributeError, OSError):  # It needs Linux 5.3.
        _reaper(child).join(seconds)
        return
    try:
        poller = select.poll()
        poller.register(ended, select.POLLIN)
        if poller.poll(min(max(seconds, 0) * 1000, _LONGEST_POLL_MS)):
            child.wait()
    finally:
        os.close(ended)


def _reaper(child: "Popen[bytes]") -> threading.Thread:
    thread = threading.Thread(target=child.wait, daemon=True)
    thread.start()
    return thread


def _end_group(child: "Popen[bytes]") -> None:
    # TERM first, so that git removes its lock files. One stuck in a driver is left behind.
    reaper = _reaper(child)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        reaper.join(0.5)
        os.killpg(child.pid, signal.SIGKILL)


def scratch_file(data: bytes = b"") -> int:
    """Return a descriptor of a nameless file that holds `data`, positioned at its start."""
    if hasattr(os, "memfd_create"):  # Needs no room on any disk.
        fd = os.memfd_create("orca")
    else:
        import tempfile

        fd, path = tempfile.mkstemp()
        os.unlink(path)
    if data:
        with open(fd, "wb", closefd=False) as file:
            file.write(data)
            file.seek(0)
    return fd
