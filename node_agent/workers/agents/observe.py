"""Keeping the state true where no hook fires."""

import copy
import time

from node_agent.jobs import runners
from node_agent.jobs.registry import Job
from node_agent.workers.agents import dialog_text, menus, screens, secrets, state, tmux_faults
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.state import State

_SCREEN_CHARACTERS = 6000
# An agent that draws nothing for so long before it has its task waits at a screen new to us.
_STUCK_SECONDS = 20
# On a busy machine, an agent may take this long to draw anything at all.
_LOADING_SECONDS = 90
# With no output for so long, the screen is the one that we have.
_STILL_SECONDS = 10
_REDRAW_SECONDS = 0.3
# Without hooks, all that shows an interface to be ready is that it has stopped drawing.
READY_SECONDS = 2
# An agent that keeps drawing for so long, and shows no dialog, is at work on its task.
_BUSY_SECONDS = 10


def refresh(job: Job, backend: Backend) -> State:
    seen = state.read(job)
    if seen.task_delivered and not backend.reports_activity:
        return seen
    # Looking can be slow, so it is done outside the lock for which the agent's hooks wait.
    updated = copy.deepcopy(seen)
    if seen.task_delivered or seen.hooks_run:
        backend.catch_up(job, updated)
        if updated.activity == "needs_input" and updated.screen is None:
            _keep_dialog(job, backend, updated)
    else:
        _watch_start(job, backend, updated)
    return updated if updated != seen and state.replace(job, seen, updated) else seen


def watch_for_dialog(job: Job, backend: Backend, seen: State) -> None:
    """Report the dialogs of an agent that has its task and no hooks, from its screen alone."""
    terminal = runners.terminal_of(job)
    quiet = terminal.idle_seconds() or 0
    is_asking = seen.activity == "needs_input"
    if quiet > _STILL_SECONDS or (quiet < 1 and not is_asking):
        return
    screen, updated = backend.screen(terminal), copy.copy(seen)
    if backend.shows_dialog(screen):
        question = question_on(job, screen)
        if question != seen.question:
            updated.become("needs_input")
        updated.question, updated.screen = question, _fit(job, screen)
    elif is_asking:
        updated.become("unknown")
    if updated != seen:
        state.replace(job, seen, updated)


def question_on(job: Job, screen: str) -> str:
    """Return what the dialog at the foot of `screen` asks."""
    asked = screens.questions(_fit(job, screen))
    return asked[-1] if asked else "A dialog is open."


def notice_next_page(job: Job, backend: Backend, screen: str) -> None:
    """Report a new question if the open dialog has moved on to one, for which no hook fires."""
    seen = state.read(job)
    if not (backend.reports_activity and seen.task_delivered and seen.activity == "needs_input"):
        return
    menu, style = _menu_on(job, screen), backend.menu_style
    if menu and seen.screen and not dialog_text.is_on(seen.screen, menu, style):
        # A dialog that is being wiped off the screen also looks like another one, for a moment.
        time.sleep(_REDRAW_SECONDS)
        later = _menu_on(job, backend.screen(runners.terminal_of(job)))
        if later is None or later.body(style) != menu.body(style):
            return
        updated = copy.copy(seen)
        updated.become("needs_input")
        updated.question = secrets.fit_to_show(job, dialog_text.question_of(menu, style))
        updated.screen = _fit(job, screen)
        state.replace(job, seen, updated)


def _menu_on(job: Job, screen: str) -> menus.Menu | None:
    return menus.read(secrets.without_keys(job, screen))


def _keep_dialog(job: Job, backend: Backend, known: State) -> None:
    screen = backend.screen(runners.terminal_of(job))
    if backend.shows_dialog(screen) or known.age() > _STUCK_SECONDS:
        menu, style = _menu_on(job, screen), backend.menu_style
        # Tools that run side by side all fire their hooks at once, and show their dialogs in turn.
        doubtful = known.question if known.question_may_be_queued else None
        if doubtful and menu and not dialog_text.is_about(doubtful, menu, style):
            known.become("needs_input")
        known.screen = _fit(job, screen)
        if known.question is None:
            asked = dialog_text.question_of(menu, style) if menu else question_on(job, screen)
            known.question = secrets.fit_to_show(job, asked)


def _watch_start(job: Job, backend: Backend, known: State) -> None:
    """Watch for trust, login and first-run screens. No hook fires until they are answered."""
    if tmux_faults.is_reported(known):
        return
    terminal = runners.terminal_of(job)
    quiet = terminal.idle_seconds() or 0
    if known.screen and min(quiet, known.age()) > _STILL_SECONDS:
        return
    screen = backend.screen(terminal)
    patience = _STUCK_SECONDS if screens.is_drawn(screen) else _LOADING_SECONDS
    if backend.shows_dialog(screen) or (backend.reports_activity and screen and quiet > patience):
        if known.activity != "needs_input":
            known.become("needs_input")
        known.screen = _fit(job, screen)
        asked = screens.questions(known.screen)
        question = asked[0] if asked else "A start-up screen is in the way of the task."
        if known.question not in (None, question):
            known.since = time.time()
        known.question = question
    elif known.activity == "needs_input":
        known.become("starting")
    elif backend.spec.task_from == "argument" and _is_past_start_up(known, screen, quiet):
        known.task_delivered = True
        known.become("unknown")


def _is_past_start_up(known: State, screen: str, quiet: float) -> bool:
    if screens.is_drawn(screen):
        return quiet > READY_SECONDS or known.age() > _BUSY_SECONDS
    return known.age() > _STUCK_SECONDS


def _fit(job: Job, screen: str) -> str:
    return secrets.fit_to_show(job, screens.words(screen), limit=None)[-_SCREEN_CHARACTERS:]
