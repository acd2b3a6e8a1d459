"""A follow-up message for a live worker, or keys for its terminal."""

import os
import time

from node_agent.jobs import state as job_state
from node_agent.jobs.registry import Job
from node_agent.jobs.terminal import Terminal
from node_agent.protocol.agents import AGENT_NOT_LISTENING, Send, Sent
from node_agent.protocol.errors import USAGE
from node_agent.system.context import Context
from node_agent.workers import leases
from node_agent.workers.agents import activity, observe, outbox, state
from node_agent.workers.agents.plan import PLAN_FILE
from node_agent.workers.agents.typist import Typist, wait_for

_REMEMBERED = 100
_START_SECONDS = 30
_BOX_SECONDS = 10
_ANSWER_SECONDS = 3
_ENTER_AGAIN_SECONDS = 2
_BETWEEN_KEYS_SECONDS = 0.15


def send(job: Job, request: Send, context: Context) -> Sent:
    if not job.has(PLAN_FILE):
        raise USAGE(
            f"{job.session} is a job, not a worker",
            f"If it was launched with --tty, type into it with: orca-ctl attach {job.session}",
        )
    typist = Typist(job)
    if state.read(job).message(request.operation_id):
        return _reply(job, request, repeated=True)
    if not job_state.judge(job).is_live:
        raise AGENT_NOT_LISTENING(
            f"nothing was sent, because {job.session} has ended",
            "Restart it with `orca-ctl spawn --resume`, giving the message as --prompt.",
        )
    if typist.backend.is_one_shot:
        raise AGENT_NOT_LISTENING(
            f"nothing was sent, because {job.session} is a one-shot run, which reads no messages",
            "Once it has ended, give the message as --prompt to `orca-ctl spawn --resume`.",
        )
    if request.keys:
        return _press(job, typist, request)
    return _type(job, typist, request, context)


def _type(job: Job, typist: Typist, request: Send, context: Context) -> Sent:
    backend = typist.backend
    # The task goes first.
    if not wait_for(lambda: observe.refresh(job, backend).activity != "starting", _START_SECONDS):
        raise AGENT_NOT_LISTENING(
            f"nothing was sent, because {job.session} is still starting", "Try again soon."
        )
    with typist.at_keyboard():
        if state.read(job).message(request.operation_id):
            return _reply(job, request, repeated=True)
        typist.refuse_dialog()
        with leases.retake(job, context):
            pass  # With no slot to be had, the input box is left as it is.
        message = typist.as_message(request.text)
        typist.fill(message, _BOX_SECONDS)
        with leases.retake(job, context), state.change(job, sync=True) as known:
            _remember(known, request, outbox.fingerprint(message))
            # By the clock of the disk that also dates STATUS.json.
            known.follow_up_at = os.stat(outbox.typing_flag(job)).st_mtime
        typist.submit(message)
    if backend.has_hooks:
        _await_confirmation(job, typist, request, message)
    return _reply(job, request)


def _await_confirmation(job: Job, typist: Typist, request: Send, message: str) -> None:
    deadline = time.monotonic() + request.confirm_seconds
    while (left := deadline - time.monotonic()) > 0:
        if wait_for(lambda: _is_confirmed(job, request), min(left, _ENTER_AGAIN_SECONDS)):
            return
        typist.submit_again(message)


def _press(job: Job, typist: Typist, request: Send) -> Sent:
    terminal = Terminal(job)
    with typist.at_keyboard():
        terminal.screen()  # With no terminal, fail before the keys count as pressed.
        observe.refresh(job, typist.backend)
        with state.change(job, sync=True) as asked:
            if asked.message(request.operation_id):
                return _reply(job, request, repeated=True)
            _remember(asked, request, "")
        for index, key in enumerate(request.keys):
            # Keys that arrive together are read as a paste, or Escape and a letter as Alt.
            time.sleep(_BETWEEN_KEYS_SECONDS if index else 0)
            terminal.press(key)
    if asked.activity == "needs_input":
        # So that a `wait` right after this does not report the question that it has answered.
        wait_for(lambda: observe.refresh(job, typist.backend).since != asked.since, _ANSWER_SECONDS)
    return _reply(job, request)


def _remember(known: state.State, request: Send, fingerprint: str) -> None:
    """Stored before the typing that cannot be undone: a crash may lose that, but not repeat it."""
    latest = state.Message(request.operation_id, fingerprint)
    known.messages = [*known.messages[-_REMEMBERED:], latest]


def _is_confirmed(job: Job, request: Send) -> bool:
    message = state.read(job).message(request.operation_id)
    return message is not None and message.confirmed


def _reply(job: Job, request: Send, *, repeated: bool = False) -> Sent:
    return Sent(
        session=job.session,
        confirmed=_is_confirmed(job, request),
        repeated=repeated,
        agent=activity.read(job),
    )
