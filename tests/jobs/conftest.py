import json
import os
import signal
import textwrap
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import wait_until


class Jobs:
    """Shorthand for the jobs of one machine, driven through a Python client."""

    def __init__(self, machine, client):
        self.machine = machine
        self.client = client
        self.home = machine.home

    def launch(self, session, command, **options):
        return self.client.launch(session, command, **options).job

    def launch_python(self, session, source, **options):
        """Start a script, and wait until it has called `ready()`."""
        preamble = (
            "import os, signal, subprocess, sys, time\n"
            f"def ready(): open('{session}.ready', 'w').close()\n"
            "def note(name): open(name + '.pid', 'w').write(f'{os.getpid()}\\n')\n"
        )
        self.machine.write(f"{session}.py", preamble + textwrap.dedent(source))
        job = self.launch(session, options.pop("command", f"python3 -IS {session}.py"), **options)
        self.await_file(f"{session}.ready")
        return job

    def status(self, session, **options):
        return self.client.status(session, **options).jobs[0]

    def await_state(self, session, state):
        wait_until(lambda: self.status(session).state == state, f"{session} to be {state}")
        return self.status(session)

    def await_file(self, name):
        wait_until((self.home / name).exists, name)
        return self.home / name

    def process(self, name):
        """The process whose pid is in `<name>.pid`."""
        path = self.await_file(f"{name}.pid")
        wait_until(lambda: path.read_text().endswith("\n"))
        return psutil.Process(int(path.read_text()))

    @property
    def state_dir(self):
        return self.home / ".local/state/orca/hosts" / self.machine.name

    def directory(self, job):
        return self.state_dir / "jobs" / job.job_id

    def record(self, job, name):
        return json.loads((self.directory(job) / f"{name}.json").read_text())

    def supervisor(self, job):
        return psutil.Process(self.record(job, "supervisor")["pin"][0])

    def await_recorded(self, job, process):
        def recorded():
            seen = self.directory(job) / "seen.json"
            return seen.exists() and process.pid in dict(self.record(job, "seen")["pins"])

        wait_until(recorded, "the supervisor to record a process")

    def kill_supervisor(self, job):
        supervisor = self.supervisor(job)
        os.kill(supervisor.pid, signal.SIGKILL)
        wait_until(lambda: not alive(supervisor))

    def log(self, job):
        return Path(job.log_path).read_text()

    def output(self, job):
        return self.log(job).splitlines()[1:-1]

    def sessions(self):
        return self.machine.tmux("list-sessions", "-F", "#S", code=None).split()


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def jobs(local, local_client):
    return Jobs(local, local_client)


@pytest.fixture
def remote_jobs(node, client):
    return Jobs(node, client)
