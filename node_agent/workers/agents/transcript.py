"""Following the record that an agent keeps of its conversation.

Our hook hears of a message before the user's own hooks have had their say, and the user may have
turned all hooks off. So it is the transcript that shows which messages the agent really took.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from node_agent.jobs.registry import Job
from node_agent.workers.agents import failures, pending_message, secrets, state, turns
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.state import State

_LAG_SECONDS = 5


class Accepted(Struct):
    """A message has entered the conversation. `at` is in epoch seconds."""

    text: str
    at: float
    turn: str | None = None


class Blocked(Struct):
    """A hook has kept a message out of the conversation."""

    at: float
    reason: str = ""
    text: str = ""
    turn: str | None = None


class Replied(Struct):
    text: str


class TurnEnded(Struct):
    turn: str


class Failed(Struct):
    """A turn has ended on an error. `kind` is the agent's own name for it."""

    kind: str
    message: str
    # None where a hook reports the failure too, as long as hooks run.
    turn: str | None = None


Event = Accepted | Blocked | Replied | TurnEnded | Failed
# Turns one line's entry, and its time, into events. It may raise on a shape that it does not know.
Parser = Callable[[dict[str, Any], float], list[Event]]


class TranscriptFollower:
    """Applies each new line of the transcript to the agent's state, once."""

    def __init__(self, job: Job, parse: Parser, history_until: float) -> None:
        """Lines from before `history_until` belong to the job that this one resumes."""
        self._job = job
        self._parse = parse
        self._history_until = history_until
        self._offsets: dict[str | None, int] = {}

    def follow(self, conversation: str | None, path: str) -> None:
        events, offset = [], self._offsets.get(conversation, 0)
        for line, end in _whole_lines(path, offset):
            offset = end
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                entry = json.loads(line or b"")
                if (at := _epoch(entry["timestamp"])) >= self._history_until:
                    events += self._parse(entry, at)
        if events:
            with state.change(self._job) as known:
                for event in events:
                    _apply(self._job, known, event)
        self._offsets[conversation] = offset


def _whole_lines(path: str, offset: int) -> Iterator[tuple[bytes | None, int]]:
    with suppress(OSError):  # It is not there yet, or something else is in its place.
        yield from lines.forwards(path, offset)


def _apply(job: Job, known: State, event: Event) -> None:
    """Apply one event without undoing what a later hook has said: hooks run ahead of it."""
    if isinstance(event, Accepted):
        known.task_delivered |= known.task_offered
        if message := known.latest_with(pending_message.fingerprint(event.text)):
            message.confirmed = True
        if not known.hooks_run:
            turns.begin(known, event.turn)
            known.since = event.at
    elif isinstance(event, Blocked):
        _record_block(job, known, event)
    elif isinstance(event, Replied):
        if not known.hooks_run:
            turns.record_reply(job, known, event.text)
    elif isinstance(event, Failed):
        is_unreported = event.turn == known.turn if event.turn else not known.hooks_run
        if is_unreported:
            failures.record(job, known, event.kind, event.message)
    elif event.turn == known.turn and known.activity in ("working", "needs_input"):
        known.become("idle")


def _record_block(job: Job, known: State, event: Blocked) -> None:
    # Claude Code does not wait for our hook once another has refused, so ours may come later.
    is_current = event.turn in (None, known.turn) and event.at > (known.since or 0) - _LAG_SECONDS
    message = known.latest_with(pending_message.fingerprint(event.text)) if event.text else None
    if message is None and is_current and known.turn_message:
        message = known.message(known.turn_message)
    why = f": {event.reason}" if event.reason else ""
    what = "message" if message else "task"
    error = secrets.fit_to_show(job, f"a hook in its settings blocked the {what}{why}")
    if message and not message.confirmed:
        message.blocked = error
        has_no_turn = known.activity == "idle" or known.turn_message == message.operation_id
    else:
        has_no_turn = is_current and not known.task_delivered
    if has_no_turn:
        known.become("idle")
        known.error, known.turn_message = error, None


def _epoch(timestamp: str) -> float:
    """Convert the agents' ISO time, whose `Z` Python 3.10 does not read, to epoch seconds."""
    from datetime import datetime

    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()
