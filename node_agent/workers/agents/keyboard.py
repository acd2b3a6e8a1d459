"""Getting one message into an agent: whole, once, and never into a dialog."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from node_agent.jobs import records, runners
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AGENT_NOT_LISTENING
from node_agent.protocol.errors import REPLY_LOST, Exit, OrcaError
from node_agent.protocol.jobs import NO_TERMINAL
from node_agent.system import failures
from node_agent.system.process import processes
from node_agent.system.store import durable, locks
from node_agent.system.store.text import printable
from node_agent.workers.agents import backends, instructions, pending_message, screens, state
from node_agent.workers.agents.backends.base import Keys
from node_agent.workers.agents.plan import read_plan

_LOCK_SECONDS = 60
_DRAW_SECONDS = 15
_CLOSE_SECONDS = 3
# Many interfaces take an Enter right behind other input for a part of a paste.
_BEFORE_ENTER_SECONDS = 0.2
# A program that reads whole lines gets no more of one from its terminal (macOS; Linux, 4095).
_LONGEST_LINE_BYTES = 1023
# The agents take these for commands of their own.
_COMMAND = r"\s*(?:[/!#&?$]|(?:exit|quit|:w?q!?)\s*$)"
# These end on something that Enter would complete, or turn into a new line.
_OPEN_ENDED = r"(?:\\|(?<!\S)[@$/:#]\S*)\Z"


def wait_for(condition: Callable[[], object], seconds: float) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.01
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return True


class Keyboard:
    """Types into one agent. Inside `locked`, call `fill`, record the message, then `submit`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._terminal = runners.terminal_of(job)
        self._plan = read_plan(job)
        self.backend = backends.for_plan(self._plan)
        self._uses_editor = self.backend.spec.input_by == "editor"
        self._is_committed = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        flag = pending_message.typing_flag(self._job)
        with locks.locked(pending_message.typing_lock(self._job), _LOCK_SECONDS):
            durable.write_file(flag, b"", sync=False)
            try:
                yield
            finally:
                durable.remove_file(flag)

    @contextmanager
    def doubting_late_failures(self) -> Iterator[None]:
        """Report a failure after `commit` as uncertain, so that the PM keeps the operation's id.

        After a definite one it would drop that id, and the user's repeat would be typed again.
        """
        try:
            yield
        except (OrcaError, OSError) as error:
            cause = failures.explain(error)
            says_what_happened = AGENT_NOT_LISTENING.matches(cause) or NO_TERMINAL.matches(cause)
            if not self._is_committed or says_what_happened or cause.exit_code == Exit.UNCERTAIN:
                raise
            raise REPLY_LOST(
                f"{self._job.session} may have been given it, but then: {cause.message}",
                f"{cause.hint} Repeat the same command: it takes effect only once.".strip(),
            ) from error

    def commit(self) -> None:
        """Note that the keystroke which cannot be undone comes next."""
        self._is_committed = True

    def as_message(self, text: str) -> str:
        """Return `text` in a form that this agent takes whole, and as a message."""
        text = text.replace("\r\n", "\n").rstrip()
        if not self._uses_editor:
            # An escape sequence could end the paste, and the rest would be keystrokes.
            text = printable(text)
            longest = max(len(line) for line in text.encode().split(b"\n"))
            too_long = longest > _LONGEST_LINE_BYTES and _reads_lines(self._job)
            return self._pointer_to(text) if too_long else text
        if re.match(_COMMAND, text):
            text = f"Message: {text}"
        limit = self.backend.spec.longest_message
        return self._pointer_to(text) if limit and len(text) > limit else text

    def _pointer_to(self, text: str) -> str:
        path = f"{self._plan.workspace.context_dir}/message-{os.urandom(4).hex()}.md"
        self._plan.workspace.write_file(path, text.encode())
        return instructions.pointer_to(path)

    def screen(self) -> str:
        return self.backend.screen(self._terminal)

    def refuse_dialog(self) -> None:
        known = state.read(self._job)
        if known.activity == "needs_input" or self.backend.shows_dialog(self.screen()):
            raise self._not_listening(f"is waiting for an answer: {known.question or 'a dialog'}")

    def fill(self, message: str, seconds: float) -> None:
        """Put `message` in the input box. Until `submit`, doing so again does no harm."""
        self.refuse_dialog()
        if not self._uses_editor:
            return
        job = self._job
        keys = self._keys()
        pending_message.offer(job, message)
        try:
            self._terminal.press(*keys.open_editor)
            wait_for(lambda: pending_message.is_taken(job), seconds)
        finally:
            withdrawn = pending_message.withdraw(job)
        if withdrawn or not wait_for(lambda: pending_message.is_taken(job), _DRAW_SECONDS):
            raise self._not_listening("did not open its input box")
        # Keys that are pressed before the agent has its terminal back are thrown away.
        wait_for(lambda: self._reaches_end_of(message, keys), _DRAW_SECONDS)
        if re.search(_OPEN_ENDED, message[-4096:]) and state.read(job).activity != "needs_input":
            # The list of completions, which this closes, may look like a dialog.
            self._terminal.press("Space")
            time.sleep(_BEFORE_ENTER_SECONDS)
            wait_for(lambda: not self.backend.shows_dialog(self.screen()), _CLOSE_SECONDS)
        self.refuse_dialog()

    def submit(self, message: str) -> None:
        if not self._uses_editor:
            self._terminal.paste(message)
            time.sleep(_BEFORE_ENTER_SECONDS)
        self._terminal.press(*self._keys().submit)

    def submit_again(self, message: str) -> None:
        """Press Enter once more, if the agent has left `message` in its input box."""
        with self.locked(), suppress(OrcaError):
            self.refuse_dialog()
            if self._shows_end_of(message):
                self._terminal.press(*self._keys().submit)

    def _keys(self) -> Keys:
        return self.backend.keys(state.read(self._job))

    def _reaches_end_of(self, message: str, keys: Keys) -> bool:
        is_shown = self._shows_end_of(message)
        if keys.to_end:
            self._terminal.press(*keys.to_end)
        return is_shown

    def _shows_end_of(self, message: str) -> bool:
        ending = _letters(message[-200:])[-16:]
        return ending in _letters(screens.input_box(self.screen()))

    def _not_listening(self, why: str) -> OrcaError:
        session = self._job.session
        return AGENT_NOT_LISTENING(
            f"nothing was sent, because {session} {why}",
            f"Look with `orca-ctl logs {session} --screen`, and answer a dialog on purpose"
            f" with `orca-ctl answer {session} yes` (or no, or a choice's number).",
        )


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", printable(text))


def _reads_lines(job: Job) -> bool:
    """Return whether the terminal may be collecting whole lines, as it does for `read` or `cat`."""
    import termios

    import psutil

    started = job.read(records.START, records.StartRecord)
    with processes.unless_unreadable(), suppress(termios.error):
        if started and started.main and (device := psutil.Process(started.main.pid).terminal()):
            with open(os.open(device, os.O_RDONLY | os.O_NOCTTY), "rb") as terminal:
                return bool(termios.tcgetattr(terminal)[3] & termios.ICANON)
    return True
