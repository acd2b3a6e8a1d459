"""What each event from an agent's hooks means for its state."""

import json
from typing import Any

import msgspec

from node_agent.jobs.registry import Job
from node_agent.system.store import locks
from node_agent.workers.agents import failures, pending_message, secrets, state, turns
from node_agent.workers.agents.plan import read_plan
from node_agent.workers.agents.state import State

# Shorter than the time that the agents allow a hook.
_TYPING_SECONDS = 45
_MOST_BACKGROUND_TASKS = 20


class _BackgroundTask(msgspec.Struct):
    description: str | None = None
    status: str = "running"


class _Event(msgspec.Struct):
    hook_event_name: str
    session_id: str
    transcript_path: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    prompt: str = ""
    tool_name: str = ""
    tool_input: Any = None
    last_assistant_message: str | None = None
    background_tasks: list[_BackgroundTask] = []
    error: str = ""


def record(job: Job, data: bytes, sender: int) -> None:
    """Apply one event to the agent's state. `sender` is the pid of the agent that fired it."""
    event = _decode(data)
    if event.hook_event_name == "PreToolUse":
        # No tool starts while a message is being typed, so its Enter cannot land in a new dialog.
        with locks.locked(pending_message.typing_lock(job), _TYPING_SECONDS):
            return
    if event.transcript_path and not read_plan(job).workspace.may_name(event.transcript_path):
        event.transcript_path = None
    with state.change(job) as known:
        if _is_ours(known, event, sender):
            _apply(job, known, event)


def _decode(data: bytes) -> _Event:
    try:
        return msgspec.json.decode(data, type=_Event)
    except msgspec.DecodeError:
        # JavaScript cuts text in the middle of a surrogate pair, which msgspec refuses.
        text = json.dumps(json.loads(data), ensure_ascii=False)
        return msgspec.json.decode(text.encode(errors="replace"), type=_Event)


def _is_ours(known: State, event: _Event, sender: int) -> bool:
    """Return whether the event is our agent's. One that it has started fires the same hooks."""
    if event.agent_id and event.hook_event_name != "PermissionRequest":
        return False
    # After /clear, the same process has another conversation.
    changed = event.hook_event_name == "SessionStart" and sender == known.agent_pid
    # The supervisor may have found the conversation first, but not which process holds it.
    is_unclaimed = known.agent_pid is None and event.session_id == known.conversation
    if known.conversation is None or is_unclaimed or changed:
        known.agent_pid = sender
        known.conversation, known.transcript = event.session_id, event.transcript_path
    return event.session_id == known.conversation


def _apply(job: Job, known: State, event: _Event) -> None:
    # SessionStart changes no activity: compaction fires it in the middle of a turn.
    if event.hook_event_name == "SessionStart":
        return
    if event.hook_event_name == "UserPromptSubmit":
        _note_submission(known, event)
        return
    # The turn has really run, which confirms its message even where no transcript is kept.
    known.task_delivered |= known.task_offered
    if known.turn_message and (message := known.message(known.turn_message)):
        message.confirmed = True
    if event.hook_event_name == "PermissionRequest":
        was_asking = known.activity == "needs_input"
        known.become("needs_input")
        known.question_may_be_queued = was_asking
        known.question = secrets.fit_to_show(job, _question(event))
    elif event.hook_event_name == "Stop":
        known.become("working")
        known.stop_reported, known.stalls = True, 0
        running = [task for task in event.background_tasks if task.status == "running"]
        known.background_tasks = [
            secrets.fit_to_show(job, task.description or "a task", limit=200)
            for task in running[:_MOST_BACKGROUND_TASKS]
        ]
        if event.last_assistant_message:
            turns.record_reply(job, known, event.last_assistant_message)
    elif event.hook_event_name == "StopFailure":
        failures.record(job, known, event.error, event.last_assistant_message or "")


def _note_submission(known: State, event: _Event) -> None:
    """Note a message without confirming it, because a hook of the user's may still block it."""
    message = (
        known.latest_with(pending_message.fingerprint(event.prompt)) if known.messages else None
    )
    known.hooks_run = True
    was_blocked = message.blocked if message else known.error and not known.task_delivered
    if was_blocked:
        return  # The transcript has already shown that it was blocked.
    if message:
        message.submitted = True
    begins_turn = known.activity != "working" or known.stop_reported
    known.turn_message = message.operation_id if message and begins_turn else None
    turns.begin(known, event.turn_id)


def _question(event: _Event) -> str:
    details = event.tool_input if isinstance(event.tool_input, dict) else {}
    if event.tool_name == "AskUserQuestion":
        return "\n".join(
            f"{asked['question']} ({' / '.join(choice['label'] for choice in asked['options'])})"
            for asked in details["questions"]
        )
    subjects = (details[key] for key in ("command", "file_path", "url", "plan") if key in details)
    return f"Allow {event.tool_name}: {next(subjects, msgspec.json.encode(details).decode())}"
