import json

import psutil
import pytest

from tests.support.waiting import wait_until


class Queue:
    """Shorthand for the queue of one machine, driven through a Python client."""

    def __init__(self, machine, client):
        self.machine = machine
        self.client = client
        self.home = machine.home
        self.directory = self.home / ".local/state/orca/hosts" / machine.name / "queue"

    def set_max_jobs(self, count):
        path = self.machine.config_file
        config = json.loads(path.read_text()) | {"concurrency": {"max_jobs": count}}
        self.machine.write(path, json.dumps(config))

    def add(self, session, command=None, **options):
        """Queue a job. By default it only notes in `ran` that it did."""
        command = command or f"echo {session} >> ran"
        return self.client.launch(session, command, **{"enqueue": True, **options}).job

    def add_blocker(self, session, **options):
        """Queue a job that runs until `release`, and wait until it does."""
        self.add(session, blocking(session), **options)
        wait_until(lambda: session in self.ran(), f"{session} to start")

    def release(self, session):
        self.machine.write(f"{session}.go", "")

    def ran(self):
        path = self.home / "ran"
        return path.read_text().split() if path.exists() else []

    def status(self, session):
        return self.client.status(session, include_gpus=False).jobs[0]

    def await_reason(self, session, words):
        wait_until(lambda: words in (self.status(session).queue.reason or ""), words)
        return self.status(session)

    def wait(self, *sessions):
        result = self.client.wait(sessions, timeout_seconds=120)
        return {waited.session: waited.outcome for waited in result.jobs}

    def processes(self):
        found = []
        for process in psutil.process_iter(["cmdline"]):
            words = process.info["cmdline"] or []
            if words[-1:] == ["advance"] and words[-2].startswith(f"{self.home}/"):
                found.append(process)
        return found

    def kill_process(self):
        for process in self.processes():
            process.kill()
        wait_until(lambda: not self.processes(), "the queue's process to die")


def blocking(session):
    return f"echo {session} >> ran; until [ -e {session}.go ]; do sleep 0.05; done"


@pytest.fixture
def queue(local, local_client):
    return Queue(local, local_client)
