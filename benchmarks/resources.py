"""Finding a node's processes, and what they have used. It reads Linux's /proc."""

from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_until


def processes(bench, machine, role):
    """A machine's processes in a role of boot.py, such as `serve`. It waits for the first."""

    def find():
        found = []
        for process in bench.sandbox.processes():
            with suppress(psutil.NoSuchProcess):
                boot, named = [*process.cmdline()[3:5], "", ""][:2]
                if boot.startswith(f"{machine.home}/") and named == role:
                    found.append(process)
        return found

    return wait_until(find, f"a process that does `{role}` on {machine.name}")


def peak_bytes(process):
    """The most memory that a process has had resident."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def busy_seconds(process):
    """The processor time of its live threads. psutil's ticks of 10 ms would need a long wait."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9
