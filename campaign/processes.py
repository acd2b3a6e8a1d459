"""A machine's processes: those that have its HOME."""

import os
from contextlib import suppress

import psutil

_ROLES = {
    "serve": "server",
    "supervise": "supervisor",
    "slurm-task": "supervisor",
    "advance": "queue",
    "check": "checker",
}


def with_roles(machine):
    """Return the machine's processes, each with its role."""
    found = []
    for pid, words in command_lines(machine):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            found.append((process, _role(process.name(), words)))
    return found


def command_lines(machine):
    """Return the pid and the arguments of each of the machine's processes."""
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):
            if _is_at_home(pid, machine):
                found.append((pid, os.fsdecode(_read(pid, "cmdline")).split("\0")[:-1]))
    return found


def kill(machine, pid):
    """SIGKILL, on proof that the process is this machine's. Return False if it had gone."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        if _is_at_home(pid, machine):
            process.kill()
            return True
    return False


def kill_all(machine):
    """End all its processes as a power cut would: none sees another one die.

    Slurm's jobs share a login node's home, but run elsewhere.
    """
    seen, frozen = set(), {}
    while fresh := {pid for pid, _ in command_lines(machine)} - seen:
        seen |= fresh
        for pid in fresh:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if _is_at_home(pid, machine) and b"SLURMD_NODENAME=" not in _read(pid, "environ"):
                    process.suspend()
                    frozen[pid] = process
    # Children first, since the kernel wakes a stopped process whose terminal has gone.
    for process in sorted(frozen.values(), key=psutil.Process.create_time, reverse=True):
        with suppress(psutil.Error):
            process.kill()


def _is_at_home(pid, machine):
    return b"\0HOME=%s\0" % bytes(machine.home) in b"\0" + _read(pid, "environ")


def _read(pid, name):
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


def _role(name, words):
    if name == "tmux: server":
        return "tmux"
    if name == "orca-ctl":
        return "controller"
    roles = [_ROLES[word] for word in words if word in _ROLES]
    return roles[0] if name == "python3" and roles else "other"
