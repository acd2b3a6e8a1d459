"""Running one command to its end in a login environment, with no runner and no job record.

The command's parent is a forked monitor process. The monitor ends the command's processes at the
timeout, or as soon as the caller's end of a pipe closes. That happens even if the caller is killed.
"""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress

import msgspec

from node_agent.jobs.capture import Capture
from node_agent.protocol.errors import CHILD_KILLED, NOT_FOUND, OrcaError
from node_agent.protocol.frames import Data
from node_agent.protocol.run import Command, Ran
from node_agent.system.context import Context
from node_agent.system.process import login, processes
from node_agent.system.process.ownership import RUN_TAG_PREFIX, TAG, Ownership
from node_agent.system.process.shell.capture import Login
from node_agent.system.process.sweep import sweep
from node_agent.system.store import disk, durable

TIMED_OUT_EXIT_CODE = 124
_GRACE_SECONDS = 1.0
_CHUNK_BYTES = 1 << 16
# As much as a pipe can be made to hold.
_MAX_CHUNKS_AT_EXIT = 32


def run(
    command: Command,
    workdir: str,
    context: Context,
    *,
    timeout: float | None,
    max_output_chars: int = 100_000,
    stream: bool = False,
    variables: Mapping[str, str] | None = None,
    tag: str | None = None,
) -> Ran:
    """Run `command` and return its exit code and output.

    With `tag`, a job's id, the command counts as that job's, and a timeout ends all that job's
    processes. If it ends by itself, what it left in the background is left alone, as ssh would
    leave it.
    """
    require_directory(workdir)
    tag = tag or f"{RUN_TAG_PREFIX}{os.urandom(8).hex()}"
    user = login.fresh()
    user.variables[TAG] = tag
    user.variables.setdefault("PYTHONUNBUFFERED", "1")  # As for a job.
    if user.warning:
        context.peer.note(f"warning: {user.warning}")
    with ExitStack() as stack:
        script = login.bash(command, workdir, context.settings.shell_init, variables)
        argv, script_fd = stack.enter_context(script)
        (out, their_out), (err, their_err), (result, their_result), (their_cancel, cancel) = (
            os.pipe() for _ in range(4)
        )
        theirs = [their_out, their_err, their_result, their_cancel]
        monitor = os.fork()
        if monitor == 0:
            try:
                _close_all_but([*theirs, script_fd])
                ran = _monitor(argv, user, (their_out, their_err, script_fd), their_cancel, timeout)
                disk.write(their_result, msgspec.msgpack.encode(ran))
            finally:
                os._exit(0)
        stack.callback(os.waitpid, monitor, 0)
        for fd in theirs:
            os.close(fd)
        for fd in (out, err, result, cancel):
            stack.callback(os.close, fd)
        captures = {out: Capture(max_output_chars), err: Capture(max_output_chars)}
        _relay({out: "stdout", err: "stderr"}, result, context, None if stream else captures)
        report = os.read(result, _CHUNK_BYTES)
    if not report:
        sweep(Ownership(tag), _GRACE_SECONDS)
        raise CHILD_KILLED(
            "the process that monitored the command died, so how it ended is not known",
            "What was left of the command has been ended. The node may be out of memory.",
        )
    ran = msgspec.msgpack.decode(report, type=Ran)
    ran.stdout, ran.stderr = captures[out].text(), captures[err].text()
    ran.truncated = any(capture.is_truncated for capture in captures.values())
    return ran


def require_directory(workdir: str) -> None:
    if not os.path.isdir(workdir):
        raise NOT_FOUND(f"{workdir} is not a directory", "Check --workdir.")


def _relay(
    streams: dict[int, str], result: int, context: Context, captures: dict[int, Capture] | None
) -> None:
    """Pass the output on until the monitor has reported, and then what the pipes still hold."""
    chunks_left = _MAX_CHUNKS_AT_EXIT
    while chunks_left:
        context.peer.receive(60, [*streams, result])
        ready = select.select([*streams, result], [], [], 0)[0]
        if ready == [result]:
            return
        chunks_left -= result in ready
        for fd in streams.keys() & ready:
            if not (chunk := os.read(fd, _CHUNK_BYTES)):
                del streams[fd]
            elif captures:
                captures[fd].add(chunk)
            else:
                context.peer.send(Data(chunk, streams[fd]))


def _monitor(
    argv: list[str],
    user: Login,
    fds: tuple[int, int, int],
    cancel: int,
    timeout: float | None,
) -> Ran:
    """Start the command and wait for it. End it at the timeout, or when `cancel` closes."""
    os.setsid()
    processes.adopt_orphans()
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    child = subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=fds[0],
        stderr=fds[1],
        pass_fds=fds[2:],
        env=user.variables,
        cwd="/",
        start_new_session=True,
        umask=-1 if user.limits.umask is None else user.limits.umask,
        preexec_fn=None if user.limits.needs_only_umask() else user.limits.apply,
    )
    tag = user.variables[TAG]
    known = Ownership(tag, main=processes.pin_of(child.pid), reaper=processes.pin_of(os.getpid()))
    known.sessions.add(child.pid)  # It may be gone before the first look finds its session.
    _record_for_job(known)
    deadline = time.monotonic() + (timeout or float("inf"))
    while (left := deadline - time.monotonic()) > 0:
        ready = select.select([signals, cancel], [], [], min(left, 3600))[0]
        if cancel in ready or (ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}):
            break
        if (exit_code := processes.reap().get(child.pid)) is not None:
            _record_for_job(known)
            return Ran(exit_code)
    survivors = sweep(known, _GRACE_SECONDS).survivors
    processes.reap()
    exit_code = TIMED_OUT_EXIT_CODE if left <= 0 else 128 + signal.SIGTERM
    return Ran(exit_code, timed_out=left <= 0, survivors=survivors)


def _record_for_job(known: Ownership) -> None:
    """Record a setup command's processes, because macOS hides the tag of Apple's own programs."""
    if known.tag is None or known.tag.startswith(RUN_TAG_PREFIX):
        return
    from node_agent.jobs import records, registry

    job = registry.Job(f"{registry.jobs_dir()}/{known.tag}")
    with suppress(OSError, OrcaError):
        earlier = job.try_read(records.SETUP, records.SetupRecord)
        pins = {process.pin for process in known.look().owned}.union(
            earlier.pins if earlier else []
        )
        if job.has(records.JOB):
            durable.write_json(job.path(records.SETUP), records.SetupRecord(list(pins)), sync=False)


def _close_all_but(kept: list[int]) -> None:
    """Close every other descriptor, because a fork would keep the connection and our locks open."""
    for fd in map(int, os.listdir("/dev/fd")):
        if fd > 2 and fd not in kept:
            with suppress(OSError):
                os.close(fd)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
