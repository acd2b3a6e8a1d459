"""What a process would do with a signal, and how it is tied to others.

Only Linux tells most of this. Elsewhere it is guessed from names and arguments, which decide the
order of signals and never who gets one.
"""

import os
import stat
from contextlib import suppress

from msgspec import Struct

from node_agent.system.process import processes
from node_agent.system.process.processes import Process

_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "zsh", "fish", "csh", "tcsh"}
_FILTERS = {"tee", "cat", "grep", "sed", "awk", "tr", "cut", "ts", "gzip"}
# How Python's multiprocessing and joblib start the workers that they do not fork.
_WORKER_MARKS = ("from multiprocessing.", "joblib.externals.loky.")
_PF_FORKNOEXEC = 0x40


class Traits(Struct):
    is_shell: bool
    # It is a copy of its parent, or a worker in its parent's pool.
    is_worker: bool
    handles_signal: bool
    ignores_signal: bool = False
    # Pipes, each by a name that is the same at both ends.
    reads: set[str] = set()
    prints_to: set[str] = set()


def traits_of(process: Process, signal_number: int) -> Traits:
    """Find out how a process treats this signal, and which pipes it uses."""
    words = processes.arguments(process.pid)
    # A script's process is named after the script, but its first argument is the shell.
    is_shell = os.path.basename(words[0]).lstrip("-") in _SHELLS
    in_a_pool = any(word.startswith(_WORKER_MARKS) for word in words[1:8])
    traits = Traits(is_shell, in_a_pool, handles_signal=False)
    if processes.HAS_PROC:
        _read_from_proc(process.pid, signal_number, traits)
    elif process.name in _FILTERS:
        traits.reads = traits.prints_to = {f"group {process.group}"}
    else:
        traits.is_worker |= words == processes.arguments(process.parent)
        traits.handles_signal = not is_shell and process.name != "sleep"
        traits.prints_to = {f"group {process.group}"}
    return traits


def _read_from_proc(pid: int, signal_number: int, traits: Traits) -> None:
    status = processes.read_proc(pid, "status")

    def is_in(mask: bytes) -> bool:
        digits = status.partition(b"\n%s:" % mask)[2].split(maxsplit=1)
        return bool(digits and int(digits[0], 16) >> (signal_number - 1) & 1)

    # A program blocks a signal in order to sigwait() for it. A shell does so around each fork.
    traits.handles_signal = is_in(b"SigCgt") or (is_in(b"SigBlk") and not traits.is_shell)
    traits.ignores_signal = is_in(b"SigIgn")
    if fields := processes.read_proc(pid, "stat").rpartition(b") ")[2].split():
        traits.is_worker |= bool(int(fields[6]) & _PF_FORKNOEXEC)
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{fd}"
            with suppress(OSError):
                if not (pipe := os.readlink(link)).startswith("pipe:"):
                    continue
                if os.lstat(link).st_mode & stat.S_IRUSR:
                    traits.reads.add(pipe)
                elif fd in ("1", "2"):
                    traits.prints_to.add(pipe)
