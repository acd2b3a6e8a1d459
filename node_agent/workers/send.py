"""A follow-up message for a live worker, or keys for its terminal."""

import os
import time

from msgspec import Struct

from node_agent.jobs import runners
from node_agent.jobs import state as job_state
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AGENT_NOT_LISTENING, Send, Sent
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.jobs import NO_TERMINAL
from node_agent.system.context import Context
from node_agent.workers.admission import waking
from node_agent.workers.agents import activity, observe, pending_message, state
from node_agent.workers.agents.keyboard import Keyboard, wait_for
from node_agent.workers.agents.plan import PLAN_FILE

_REMEMBERED = 100
_START_SECONDS = 30
_BOX_SECONDS = 10
_ANSWER_SECONDS = 3
_ENTER_AGAIN_SECONDS = 2
_BETWEEN_KEYS_SECONDS = 0.15


class _Question(Struct):
    text: str
    # Tells it from an earlier one in the same words. None if only the screen shows it so far.
    since: float | None


def send(job: Job, request: Send, context: Context) -> Sent:
    if not job.has(PLAN_FILE):
        raise USAGE(
            f"{job.session} is a job, not a worker",
            f"If it was launched with --tty, type into it with: orca-ctl attach {job.session}",
        )
    keyboard = Keyboard(job)
    if _was_typed(job, request):
        return _reply(job, request, repeated=True)
    if not job_state.judge(job).is_live:
        raise AGENT_NOT_LISTENING(
            f"nothing was sent, because {job.session} has ended",
            f"Restart it: orca-ctl spawn {job.session} --resume --prompt 'the message'",
        )
    if keyboard.backend.is_one_shot:
        raise AGENT_NOT_LISTENING(
            f"nothing was sent, because {job.session} is a one-shot run, which reads no messages",
            f"Once it has ended: orca-ctl spawn {job.session} --resume --prompt 'the message'",
        )
    with keyboard.doubting_late_failures():
        if request.keys:
            return _press(job, keyboard, request)
        return _type(job, keyboard, request, context)


def _type(job: Job, keyboard: Keyboard, request: Send, context: Context) -> Sent:
    backend = keyboard.backend
    # The task goes first.
    if not wait_for(lambda: observe.refresh(job, backend).activity != "starting", _START_SECONDS):
        raise AGENT_NOT_LISTENING(
            f"nothing was sent, because {job.session} is still starting", "Try again soon."
        )
    with keyboard.locked():
        if _was_typed(job, request):
            return _reply(job, request, repeated=True)
        keyboard.refuse_dialog()
        with waking.admitted(job, request, context):
            pass  # With no slot to be had, the input box is left as it is.
        message = keyboard.as_message(request.text)
        keyboard.fill(message, _BOX_SECONDS)
        with waking.admitted(job, request, context), state.change(job, sync=True) as known:
            _remember(
                known, state.Message(request.operation_id, pending_message.fingerprint(message))
            )
            earlier_follow_up = known.follow_up_at
            # By the clock of the disk that also dates STATUS.json.
            known.follow_up_at = os.stat(pending_message.typing_flag(job)).st_mtime
        keyboard.commit()
        keyboard.submit(message)
    if backend.reports_activity:
        _await_confirmation(job, keyboard, request, message)
    if reason := _stored(job, request).blocked:
        with state.change(job) as known:
            if known.messages[-1].operation_id == request.operation_id:
                known.follow_up_at = earlier_follow_up  # Its last report still stands.
        raise AGENT_NOT_LISTENING(
            f"{job.session} did not take the message, because {reason}",
            f"Look with `orca-ctl logs {job.session} --screen`, then reword the message or change"
            " that UserPromptSubmit hook.",
        )
    return _reply(job, request)


def _await_confirmation(job: Job, keyboard: Keyboard, request: Send, message: str) -> None:
    def is_settled() -> bool:
        stored = _stored(job, request)
        return stored.confirmed or stored.blocked is not None

    deadline = time.monotonic() + request.confirm_seconds
    while (left := deadline - time.monotonic()) > 0:
        if wait_for(is_settled, min(left, _ENTER_AGAIN_SECONDS)):
            return
        if not _stored(job, request).submitted:
            keyboard.submit_again(message)


def _press(job: Job, keyboard: Keyboard, request: Send) -> Sent:
    terminal = runners.terminal_of(job)
    with keyboard.locked():
        terminal.screen()  # With no terminal, fail before the keys count as pressed.
        known = observe.refresh(job, keyboard.backend)
        if known.activity == "needs_input" and known.screen is None:
            # The hook reports a dialog before it is drawn, and keys would miss it until then.
            wait_for(lambda: keyboard.backend.shows_dialog(keyboard.screen()), _ANSWER_SECONDS)
        asked = _open_question(job, keyboard)
        with state.change(job, sync=True) as known:
            if known.message(request.operation_id):
                return _reply(job, request, repeated=True)
            question = asked.text if asked else None
            _remember(known, state.Message(request.operation_id, "", question=question))
        keyboard.commit()
        for index, key in enumerate(request.keys):
            # Keys that arrive together are read as a paste, or Escape and a letter as Alt.
            time.sleep(_BETWEEN_KEYS_SECONDS if index else 0)
            terminal.press(key)
    # The wait also keeps a `wait` right after this from reporting the question once more.
    if asked and wait_for(lambda: _is_closed(job, keyboard, asked), _ANSWER_SECONDS):
        with state.change(job) as known:
            if pressed := known.message(request.operation_id):
                pressed.answered = True
    return _reply(job, request)


def _open_question(job: Job, keyboard: Keyboard) -> _Question | None:
    known = observe.refresh(job, keyboard.backend)
    if known.activity == "needs_input" and known.screen:
        screen = keyboard.screen()
        if keyboard.backend.shows_dialog(screen):
            observe.notice_next_page(job, keyboard.backend, screen)
            known = state.read(job)
    if known.activity == "needs_input" and known.question:
        return _Question(known.question, known.since)
    screen = keyboard.screen()
    is_asking = keyboard.backend.shows_dialog(screen)
    return _Question(observe.question_on(job, screen), None) if is_asking else None


def _is_closed(job: Job, keyboard: Keyboard, asked: _Question) -> bool:
    try:
        now = _open_question(job, keyboard)
    except OrcaError as error:
        if NO_TERMINAL.matches(error):  # The answer has ended the agent.
            return True
        raise
    if now and now.since and asked.since:
        return now.since != asked.since
    return now is None or now.text != asked.text


def _remember(known: state.State, latest: state.Message) -> None:
    """Record a message before it is typed, so that a crash may lose it but not repeat it."""
    others = [other for other in known.messages if other.operation_id != latest.operation_id]
    known.messages = [*others[-_REMEMBERED:], latest]


def _was_typed(job: Job, request: Send) -> bool:
    """Return whether this request was typed before. One that a hook blocked is tried again."""
    message = state.read(job).message(request.operation_id)
    return message is not None and message.blocked is None


def _stored(job: Job, request: Send) -> state.Message:
    return state.read(job).message(request.operation_id) or state.Message(request.operation_id, "")


def _reply(job: Job, request: Send, *, repeated: bool = False) -> Sent:
    stored = _stored(job, request)
    return Sent(
        session=job.session,
        confirmed=stored.confirmed,
        question=stored.question,
        answered=stored.answered,
        repeated=repeated,
        agent=activity.read(job),
    )
