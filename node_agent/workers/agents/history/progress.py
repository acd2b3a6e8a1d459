"""What a worker's agent is doing now. The supervisor writes it down, so `status` only reads it."""

import os
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.system.store import durable

if TYPE_CHECKING:
    from node_agent.workers.agents.history.format import HistoryFormat

_FILE = "agent-progress.json"
_STEP_CHARACTERS = 200
# How far back to look for a tool that is still running.
_RECENT_LINES = 100


class AgentProgress(durable.Record):
    is_cache = True

    current_step: str | None = None
    # Every transcript that the agent has written, oldest first. `/clear` starts another.
    transcripts: list[str] = []


def read(job: Job) -> AgentProgress:
    with suppress(OrcaError):
        return job.read(_FILE, AgentProgress) or AgentProgress()
    return AgentProgress()


class ProgressWriter:
    """Keeps the file up to date. It reads the end of the transcript whenever that has grown."""

    def __init__(self, job: Job, history: "HistoryFormat") -> None:
        self._job = job
        self._history = history
        self._seen: tuple[str, int] | None = None

    def update(self, transcript: str) -> None:
        from node_agent.workers.agents import secrets

        # The agent names its transcript before it writes one. The next update tries again.
        with suppress(OSError):
            latest = transcript, os.stat(transcript).st_size
            if latest == self._seen:
                return
            stored = read(self._job)
            step = secrets.fit_to_show(self._job, current_step(self._history, transcript), None)
            updated = AgentProgress(
                current_step=" ".join(step.split())[:_STEP_CHARACTERS],
                transcripts=list(dict.fromkeys([*stored.transcripts, transcript])),
            )
            if updated != stored:
                durable.write_json(self._job.path(_FILE), updated, sync=False)
            self._seen = latest


def current_step(history: "HistoryFormat", transcript: str) -> str:
    """Describe the tool call that has no result yet, or else what the model is thinking after."""
    from node_agent.workers.agents.history import lines

    finished: set[str | None] = set()
    step = None
    for line in islice(lines.backwards(transcript), _RECENT_LINES):
        for entry in reversed(history.entries_in(line)):
            if entry.kind in ("user", "error"):
                return step or "thinking"
            if entry.kind == "tool_result":
                finished.add(entry.call_id)
            elif entry.kind == "tool_call":
                if entry.call_id not in finished:
                    return f"{entry.tool}: {entry.text}"
                step = step or f"thinking, after {entry.tool}: {entry.text}"
    return step or "thinking"
