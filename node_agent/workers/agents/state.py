"""What is known of a worker's agent. Its supervisor and `send` change it under one lock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from node_agent.jobs.registry import Job
from node_agent.protocol.agents import Activity
from node_agent.system.store import durable, locks

FILE = "agent.json"
_LOCK_SECONDS = 20


class Message(msgspec.Struct):
    """Text that we submitted, or keys that we pressed."""

    operation_id: str
    fingerprint: str
    # Our hook has seen it submitted; it has entered the conversation; why it never will.
    submitted: bool = False
    confirmed: bool = False
    blocked: str | None = None
    # With keys: the question that was open, and whether they closed it.
    question: str | None = None
    answered: bool = False


class State(durable.Record, kw_only=True):
    activity: Activity = "unknown"
    since: float | None = None
    # The first message has been handed to the program; and the program has said that it has it.
    task_offered: bool = False
    task_delivered: bool = False
    last_message: str | None = None
    question: str | None = None
    screen: str | None = None
    error: str | None = None
    follow_up_at: float | None = None
    messages: list[Message] = []

    # As the hooks give them.
    agent_pid: int | None = None
    conversation: str | None = None
    transcript: str | None = None
    turn: str | None = None

    # False until a hook reports a message, and for good if the user has turned hooks off.
    hooks_run: bool = False
    # The operation id of the message that began this turn.
    turn_message: str | None = None
    # The Stop hook has fired. The turn is not over yet, since a hook of the user's may prolong it.
    stop_reported: bool = False
    # A hook reported `question` while another was open, so it may not be the one on the screen.
    question_may_be_queued: bool = False
    closing_question: str | None = None
    background_tasks: list[str] = []

    # Rate limits met since a turn last ended well, and when to ask the agent to continue.
    stalls: int = 0
    retry_at: float | None = None

    def become(self, activity: Activity) -> None:
        """Enter `activity`, forgetting what explained the one before."""
        self.activity, self.since = activity, time.time()
        self.question = self.screen = self.error = self.retry_at = None
        self.stop_reported = self.question_may_be_queued = False

    def age(self) -> float:
        return time.time() - (self.since or 0)

    def message(self, operation_id: str) -> Message | None:
        return next((m for m in self.messages if m.operation_id == operation_id), None)

    def latest_with(self, fingerprint: str) -> Message | None:
        return next((m for m in reversed(self.messages) if m.fingerprint == fingerprint), None)


def read(job: Job) -> State:
    return job.read(FILE, State) or State()


@contextmanager
def change(job: Job, *, sync: bool = False) -> Iterator[State]:
    """Yield the state under its lock, and store it if the block changed it and did not raise."""
    with locks.locked(job.path("agent.lock"), _LOCK_SECONDS):
        state = read(job)
        before = msgspec.json.encode(state)
        yield state
        if msgspec.json.encode(state) != before:
            durable.write_json(job.path(FILE), state, sync=sync)


def replace(job: Job, old: State, new: State) -> bool:
    """Store `new`, unless someone has changed the state since `old`. Return whether it did."""
    with change(job) as present:
        unchanged = present == old
        for field in State.__struct_fields__ if unchanged else ():
            setattr(present, field, getattr(new, field))
    return unchanged
