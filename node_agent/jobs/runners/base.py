"""What every runner must do."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.jobs.verdicts import Verdict
from node_agent.protocol.frames import NodeSettings

if TYPE_CHECKING:
    from node_agent.system.process.sweep import Swept


class Runner(ABC):
    """A way to run a job's supervisor. The records, the log and the supervisor are common to all.

    Every `status` loads the runners, so import what only `start` or `stop` needs inside them.
    """

    @abstractmethod
    def judge(self, job: Job) -> Verdict:
        """Return the job's state. Never raise: if it cannot be told, the state is `unknown`."""

    @abstractmethod
    def stop(self, job: Job, grace: float, signal_number: int) -> "Swept":
        """End all that is left of the job, and cancel its launch if that is still under way.

        Unless there are `survivors`, a job that had started has an exit record afterwards.
        """

    @abstractmethod
    def terminal(self, job: Job) -> "Terminal":
        """Return the job's terminal, without yet checking that it has one."""


class LocalRunner(Runner):
    """A runner that starts a job at once, on this host. Others start theirs from the queue."""

    @contextmanager
    def new_job(self, session: str) -> Iterator[Job]:
        """Yield a new job, which the block admits and records."""
        yield Job(f"{registry.jobs_dir()}/{registry.new_id(session)}")

    @abstractmethod
    def require_program(self, settings: NodeSettings) -> str:
        """Return the path of the program that starts jobs, or raise if the node lacks it."""

    @abstractmethod
    def start(self, job: Job, settings: NodeSettings) -> bool:
        """Have `supervise` run on the job's spec.json. Return whether the job is in its hands.

        After False, the launcher reads the job's records to learn what went wrong. It is safe to
        try twice, because only one supervisor can ever create supervisor.json.
        """


class Terminal(ABC):
    """A job's screen and keyboard.

    Every method but `idle_seconds` raises NO_TERMINAL unless the terminal is provably the job's.
    """

    def __init__(self, job: Job) -> None:
        self._job = job

    @abstractmethod
    def paste(self, text: str) -> None:
        """Paste `text`, as one bracketed paste if the program accepts those. No Enter follows."""

    @abstractmethod
    def press(self, *keys: str) -> None:
        """Press keys, named as for `orca-ctl send`: Enter, Escape, Down, C-c, y."""

    @abstractmethod
    def require_input(self) -> None:
        """Raise if keys would not reach the job."""

    @abstractmethod
    def screen(self) -> str:
        """Return the text that is on the screen now."""

    @abstractmethod
    def coloured_screen(self) -> str:
        """Return each row of the screen, with the escape sequences that give it its colours."""

    @abstractmethod
    def attach_argv(self) -> list[str]:
        """Return the command that attaches a user's terminal to this one, to run on the node."""

    def idle_seconds(self) -> float | None:
        """Return the seconds since the job last wrote anything, or None if its log has gone."""
        try:
            return max(time.time() - os.stat(self._job.record.log_path).st_mtime, 0)
        except OSError:
            return None
