"""The supervisor's first task: the job's environment, its log, and its first process."""

import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct

from node_agent.jobs import records
from node_agent.jobs.compat import exports
from node_agent.jobs.log import layout
from node_agent.jobs.records import Spec
from node_agent.jobs.registry import Job
from node_agent.jobs.supervisor import pipelines
from node_agent.jobs.supervisor.watcher import Watcher
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import login, processes, programs
from node_agent.system.process.ownership import TAG
from node_agent.system.process.shell.limits import Limits
from node_agent.system.store import disk, durable
from node_agent.system.store.sandboxed_names import is_sandboxed


class Started(Struct):
    # Kept, since dropping it would let subprocess reap the child behind our back.
    child: subprocess.Popen[bytes]
    log_fd: int
    log_offset: int
    terminal_fd: int | None


def start(job: Job, spec: Spec, watcher: Watcher | None, term: str) -> Started:
    """Open the log and start the job's first process. A failure leaves nothing behind."""
    record = job.record
    Limits(spec.umask).apply()
    user = login.fresh(spec.shell_init if watcher else None)
    # Python keeps what it prints to a file in a buffer, which nobody can see and a signal loses.
    env = {"PYTHONUNBUFFERED": "1"} | user.variables | spec.env
    Limits(user.limits.umask).apply()  # A log that the user has named is theirs too.
    if record.tty:
        env["TERM"] = term
    with ExitStack() as stack:
        inherited = []
        if watcher:
            argv, env = watcher.invocation(env)
        else:
            assert spec.command is not None
            reporting = pipelines.instrumented(spec.command, job.path(records.PIPELINES))
            script = login.bash(reporting, record.workdir, spec.shell_init, spec.env)
            argv, fd = stack.enter_context(script)
            inherited.append(fd)
        command = record.command if spec.command is None else login.as_typed(spec.command)
        git_sha = _git_sha(record.workdir)
        log_fd, log_offset = stack.enter_context(_opened_log(job, spec.append_log))
        if user.warning:
            disk.write(log_fd, os.fsencode(f"orca: warning: {' '.join(user.warning.split())}\n"))
        exports.announce(job, command, git_sha)
        terminal_fd, job_fd = _open_terminal() if record.tty else (None, log_fd)
        # Only now: what the login profile left running is not the job's.
        processes.adopt_orphans()
        is_plain = user.limits.needs_only_umask() and not record.tty
        child = subprocess.Popen(
            argv,
            stdin=job_fd if record.tty else subprocess.DEVNULL,
            stdout=job_fd,
            stderr=job_fd,
            cwd=record.workdir,
            env=env | {TAG: job.id},
            pass_fds=inherited,
            start_new_session=True,
            preexec_fn=None if is_plain else lambda: _prepare_child(user.limits, record.tty),
        )
        if record.tty:
            os.close(job_fd)
        return Started(child, log_fd, log_offset, terminal_fd)


@contextmanager
def _opened_log(job: Job, appending: bool) -> Iterator[tuple[int, int]]:
    """Open the log and write its first line. Yield its descriptor and that line's offset.

    If the block fails, remove whatever was created.
    """
    path = job.record.log_path
    made = [p for p in (layout.directory(path), path, *_parents(path)) if not os.path.lexists(p)]
    try:
        own = path.startswith(os.path.dirname(os.path.dirname(job.directory)))
        durable.make_directories(os.path.dirname(path), 0o700 if own else 0o777)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | (0 if appending else os.O_EXCL)
        try:
            fd = os.open(path, flags, 0o600 if own else 0o666)
        except FileExistsError:
            made.clear()  # Someone else was quicker.
            raise
        offset = os.fstat(fd).st_size
        exports.displace_outcome(path)
        disk.write(fd, exports.first_line(job))
        yield fd, offset
    except BaseException:
        with suppress(OSError):
            durable.remove_file(exports.record_path(job.id))
        for ours in made:
            with suppress(OSError):
                _remove(ours, path)
        raise


def _remove(ours: str, log_path: str) -> None:
    if ours == log_path:
        disk.unlink(ours)
    elif ours == layout.directory(log_path):
        durable.remove_tree(ours)
    else:
        disk.remove_directory(ours)


def _parents(path: str) -> Iterator[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path


def _open_terminal() -> tuple[int, int]:
    ours, theirs = os.openpty()
    copy_window_size(ours)
    return ours, theirs


def copy_window_size(terminal_fd: int) -> None:
    with suppress(OSError):
        fcntl.ioctl(terminal_fd, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))


def _prepare_child(limits: Limits, has_terminal: bool) -> None:
    limits.apply()
    if has_terminal:
        _take_terminal()


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # When a wrapping shell dies of TERM, the kernel hangs up on what is still saving its work.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _git_sha(workdir: str) -> str | None:
    inside = any(os.path.exists(f"{d}/.git") for d in _parents(f"{workdir.rstrip('/')}/.git"))
    if inside and not is_sandboxed(workdir) and (git := programs.find("git")):
        with suppress(OrcaError):
            done = programs.run([git, "rev-parse", "HEAD"], timeout=5, cwd=workdir)
            return None if done.exit_code else done.text
    return None
