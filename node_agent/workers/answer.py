"""Answering an agent's open question, once: a dialog, or a question at the end of its message."""

import re
from contextlib import suppress

from msgspec import Struct

from node_agent.jobs import state as job_state
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AGENT_NOT_LISTENING, AgentActivity, Send
from node_agent.protocol.answers import NO_SUCH_CHOICE, QUESTION_NOT_OPEN, Answer, Answered
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import NO_TERMINAL
from node_agent.system.context import Context
from node_agent.system.store import durable, locks
from node_agent.system.store.text import printable
from node_agent.workers import send
from node_agent.workers.agents import activity, menus, observe, screens, state
from node_agent.workers.agents.dialogs import Dialog
from node_agent.workers.agents.keyboard import Keyboard, wait_for
from node_agent.workers.agents.menus import Menu

_FILE = "agent-answers.json"
_REMEMBERED = 100
_LOCK_SECONDS = 120
_DRAW_SECONDS = 5
_CLOSE_SECONDS = 10
_YES_OR_NO_PROMPT = r"(?i)y/n\W*\Z"


class _Given(Struct, kw_only=True):
    """An answer, stored before the keystroke that cannot be undone."""

    operation_id: str
    question: str
    question_id: str
    chosen: list[str] = []
    # The text went into the dialog, or is to follow as a message.
    typed_in_dialog: bool = False
    needs_message: bool = False
    was_entered: bool = False
    confirmed: bool = False


class _Answers(durable.Record):
    if_damaged = "Delete the file, and check the worker's status before you answer again."

    given: list[_Given] = []


def answer(job: Job, request: Answer, context: Context) -> Answered:
    # One answer at a time, so that the second of two finds the question closed.
    with locks.locked(job.path("agent-answers.lock"), _LOCK_SECONDS):
        return _Answerer(job, request, context).run()


def _dialog_holds(screen: str, pattern: str | None) -> bool:
    return bool(pattern and re.search(pattern, "\n".join(screens.sections(screen)[-1])))


class _Answerer:
    def __init__(self, job: Job, request: Answer, context: Context) -> None:
        self._job = job
        self._request = request
        self._context = context
        self._keyboard = Keyboard(job)
        self._backend = self._keyboard.backend
        self._dialog = Dialog(job, self._backend)

    def run(self) -> Answered:
        with self._keyboard.doubting_late_failures():
            return self._answer_once()

    def _answer_once(self) -> Answered:
        job, request = self._job, self._request
        given = next((g for g in self._stored() if g.operation_id == request.operation_id), None)
        is_live = job_state.judge(job).is_live
        repeated = given is not None and self._took_effect(given, is_live=is_live)
        if given is None or not repeated:
            if not is_live:
                raise AGENT_NOT_LISTENING(
                    f"nothing was answered, because {job.session} has ended",
                    f"Restart it: orca-ctl spawn {job.session} --resume --prompt 'the answer'",
                )
            given = self._answer_open_question(given.question_id if given else request.question_id)
        if given.needs_message:
            repeated = self._send_message(given)
        return Answered(
            session=job.session,
            question=given.question,
            question_id=given.question_id,
            chosen=given.chosen,
            text=request.answer if given.typed_in_dialog or given.needs_message else None,
            confirmed=given.confirmed,
            repeated=repeated,
            agent=activity.read(job),
        )

    def _took_effect(self, given: _Given, *, is_live: bool) -> bool:
        """Return whether an earlier try got as far as its keystroke."""
        # A screen alone cannot always tell the next question from the one that was answered.
        if given.was_entered or given.confirmed:
            return True
        if state.read(self._job).message(given.operation_id):
            return True
        if given.needs_message and not given.chosen:
            return False  # A question in prose, and `send` has no note of the message.
        return not is_live or self._look()[0].question_id != given.question_id

    def _answer_open_question(self, wanted_id: str | None) -> _Given:
        with self._keyboard.locked():
            asked, screen = self._look()
            given = self._require_question(asked, wanted_id)
            if asked.activity == "idle":
                given.needs_message = True
                self._store(given)
                return given
            menu, letter = menus.read(screen or ""), None
            if menu:
                self._choose(menu, given, takes_messages=asked.task_delivered)
            elif _dialog_holds(screen or "", self._backend.menu_style.text_field):
                self._dialog.paste(self._request.answer)
                given.typed_in_dialog = True
            else:
                given.chosen = [letter := self._yes_or_no(screen or "")]
            self._store(given)
            self._keyboard.commit()
            if letter:
                self._dialog.enter_letter(letter)
            else:
                self._dialog.confirm(menu)
            given.was_entered = True
            self._update(given)
        given.confirmed = wait_for(lambda: self._has_closed(given), _CLOSE_SECONDS)
        self._update(given)
        return given

    def _choose(self, menu: Menu, given: _Given, *, takes_messages: bool) -> None:
        text, style = self._request.answer, self._backend.menu_style
        selection = menus.select(menu, text, style, takes_messages=takes_messages)
        self._dialog.prepare(menu, selection)
        given.typed_in_dialog = selection.own_words is not None
        given.needs_message = selection.message is not None
        if menu.find(style.own_words):  # A hook reports all the questions of a form together.
            given.question = printable(menu.prompt) or given.question
        if not given.typed_in_dialog:
            given.chosen = [menu.choices[at].label for at in selection.indexes]

    def _yes_or_no(self, screen: str) -> str:
        """Return the letter that answers a prompt which has no menu."""
        session, word = self._job.session, self._request.answer.strip().lower()
        if not re.search(_YES_OR_NO_PROMPT, screens.words(screen)):
            raise NO_SUCH_CHOICE(
                f"nothing was answered: no list of choices is on the screen of {session}",
                f"Look with `orca-ctl logs {session} --screen`, and press keys with"
                f" `orca-ctl send {session} --keys KEY`.",
            )
        if word not in ("y", "yes", "n", "no"):
            raise NO_SUCH_CHOICE("nothing was answered: this prompt takes yes or no")
        return word[0]

    def _send_message(self, given: _Given) -> bool:
        """Send the answer as a message. Return whether an earlier try had sent it."""
        request = self._request
        message = Send(
            session=request.session,
            operation_id=request.operation_id,
            text=request.answer,
            limits=request.limits,
            max_workers=request.max_workers,
        )
        if given.chosen:
            # Declining interrupts the turn. A message typed before that is over may be dropped.
            wait_for(lambda: self._refresh().activity != "working", _CLOSE_SECONDS)
        try:
            sent = send.send(self._job, message, self._context)
        except OrcaError as error:
            if not (given.chosen and AGENT_NOT_LISTENING.matches(error)):
                raise
            raise AGENT_NOT_LISTENING(
                f"the request was declined, but then {error.message}", error.hint
            ) from error
        given.confirmed = sent.confirmed
        return sent.repeated

    def _look(self) -> tuple[AgentActivity, str | None]:
        """Return what the agent is doing, and its dialog's screen if it shows one."""
        if self._refresh().activity != "needs_input":
            return activity.read(self._job), None
        # A hook reports a dialog before it is drawn, and it may have been closed since.
        wait_for(
            lambda: self._dialog.screen() or self._refresh().activity != "needs_input",
            _DRAW_SECONDS,
        )
        self._refresh()
        screen = self._dialog.screen()
        if screen:
            observe.notice_next_page(self._job, self._backend, screen)
        return activity.read(self._job), screen

    def _refresh(self) -> state.State:
        known = observe.refresh(self._job, self._backend)
        if known.task_delivered and not self._backend.reports_activity:
            observe.watch_for_dialog(self._job, self._backend, known)
        return known

    def _has_closed(self, given: _Given) -> bool:
        try:
            self._refresh()
            if screen := self._dialog.screen():
                if self._submit_finished_form(screen):
                    return False
                observe.notice_next_page(self._job, self._backend, screen)
        except OrcaError as error:
            if NO_TERMINAL.matches(error):  # The answer has ended the agent.
                return True
            raise
        return activity.read(self._job).question_id != given.question_id

    def _submit_finished_form(self, screen: str) -> bool:
        """Confirm the page that only sums up a form's answers. Return whether this is that page."""
        if not self._is_finished_form(screen):
            return False
        with self._keyboard.locked(), suppress(OrcaError):
            if self._is_finished_form(self._dialog.screen() or ""):
                self._dialog.confirm()
                wait_for(
                    lambda: not self._is_finished_form(self._dialog.screen() or ""), _DRAW_SECONDS
                )
        return True

    def _is_finished_form(self, screen: str) -> bool:
        menu, style = menus.read(screen), self._backend.menu_style
        if menu is None:
            return _dialog_holds(screen, style.review_page)
        return menu.cursor in menu.find(style.submit_form) and not menu.find(style.own_words)

    def _require_question(self, asked: AgentActivity, wanted_id: str | None) -> _Given:
        session = self._job.session
        if asked.question is None or asked.question_id is None:
            doing = asked.activity.replace("_", " ")
            raise QUESTION_NOT_OPEN(
                f"nothing was answered: {session} has no open question (activity: {doing})",
                f"To give it a message all the same: orca-ctl send {session} TEXT",
            )
        if wanted_id not in (None, asked.question_id):
            raise QUESTION_NOT_OPEN(
                f"nothing was answered: that question is not open. {session} now asks:"
                f" {asked.question}",
                f"Answer this one with: orca-ctl answer {session} ANSWER"
                f" --question {asked.question_id}",
            )
        return _Given(
            operation_id=self._request.operation_id,
            question=asked.question,
            question_id=asked.question_id,
        )

    def _stored(self) -> list[_Given]:
        return (self._job.read(_FILE, _Answers) or _Answers()).given

    def _update(self, given: _Given) -> None:
        """Store how an answer went. It has been given, whether or not that can be written."""
        with suppress(OrcaError, OSError):
            self._store(given)

    def _store(self, latest: _Given) -> None:
        others = [given for given in self._stored() if given.operation_id != latest.operation_id]
        durable.write_json(self._job.path(_FILE), _Answers([*others[-_REMEMBERED:], latest]))
