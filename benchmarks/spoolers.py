"""pueue and task-spooler, each with a server, a socket and a home of its own in the sandbox."""

import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from tests.support import outside
from tests.support.machines import Machine
from tests.support.waiting import wait_until

_PUEUE_CONFIG = """
shared:
  pueue_directory: {home}/data
  runtime_directory: {home}/run
  use_unix_socket: true
  unix_socket_path: {home}/run/socket
"""
_SECONDS = 1800


class Spooler(NamedTuple):
    machine: Machine
    server: psutil.Process
    # Shell commands: one that takes a job's command as its arguments, and one that awaits all jobs.
    add: str
    wait: str

    def submit(self, count, command, then=":"):
        """Queue `count` jobs as a user would, from a loop in the shell."""
        loop = f"set -e; for i in $(seq {count}); do {self.add} {command}; done; {then}"
        self.machine.run("sh", "-c", loop, stdout=subprocess.DEVNULL, timeout=_SECONDS)

    def processes(self):
        """The server, and any clients that stay while their jobs wait."""
        found = psutil.process_iter(["environ", "name"])
        home, name = str(self.machine.home), self.server.name()
        return [
            process
            for process in found
            if process.info["name"] == name and (process.info["environ"] or {}).get("HOME") == home
        ]


def find_pueue():
    """Return the directory that has pueue and pueued, or None."""
    path = f"{outside.CACHE}/pueue/bin:{outside.ENVIRON['PATH']}"
    found = shutil.which("pueued", path=path)
    return found and found.removesuffix("/pueued")


@contextmanager
def pueue(bench, slots):
    machine = _machine(bench, "pueue")
    machine.write("run/.keep", "")
    config = machine.write("pueue.yml", _PUEUE_CONFIG.format(home=machine.home))
    machine.set_env(PUEUE_CONFIG_PATH=config, PATH=f"{machine.env['PATH']}:{find_pueue()}")
    daemon = machine.start("pueued", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until((machine.home / "run/socket").exists, "pueue's socket")
        machine.run("pueue", "parallel", slots)
        yield Spooler(machine, psutil.Process(daemon.pid), "pueue add --", "pueue wait --quiet")
    finally:
        daemon.terminate()  # It ends its jobs too.
        daemon.communicate()


@contextmanager
def task_spooler(bench, slots):
    machine = _machine(bench, "tsp")
    program = outside.program("tsp")
    machine.set_env(TS_SOCKET=machine.directory / "tmp/socket")
    machine.run(program, "-S", slots)
    (server,) = (
        process
        for process in bench.sandbox.processes()
        if process.environ()["HOME"] == str(machine.home)
    )
    # The job that needs every slot starts only when all the others have ended.
    spooler = Spooler(machine, server, program, f"{program} -f -N {slots} true")
    try:
        yield spooler
    finally:
        clients = spooler.processes()
        jobs = [child for client in clients for child in client.children(recursive=True)]
        machine.run(program, "-K")
        for process in psutil.wait_procs({*clients, *jobs}, timeout=1)[1]:
            process.kill()


def _machine(bench, name):
    count = len(list(bench.sandbox.root.glob(f"{name}*")))
    return Machine(name, bench.sandbox.root / f"{name}{count}")
