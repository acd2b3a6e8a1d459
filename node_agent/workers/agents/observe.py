"""Keeping the state true where no hook fires."""

import copy

from node_agent.jobs.registry import Job
from node_agent.jobs.terminal import Terminal
from node_agent.workers.agents import screens, secrets, state, tmux_faults
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.state import State

_SCREEN_CHARACTERS = 6000
# An agent that draws nothing for so long before it has its task waits at a screen new to us.
_STUCK_SECONDS = 20
# With no output for so long, the screen is the one that we have.
_STILL_SECONDS = 10


def refresh(job: Job, backend: Backend) -> State:
    seen = state.read(job)
    if seen.task_delivered and not backend.has_hooks:
        return seen
    # Looking can be slow, so it is done outside the lock for which the agent's hooks wait.
    updated = copy.copy(seen)
    if seen.task_delivered:
        backend.catch_up(job, updated)
        if updated.activity == "needs_input" and updated.screen is None:
            _keep_dialog(job, backend, updated)
    else:
        _watch_start(job, backend, updated)
    return updated if updated != seen and state.replace(job, seen, updated) else seen


def _keep_dialog(job: Job, backend: Backend, known: State) -> None:
    screen = Terminal(job).screen()
    if backend.shows_dialog(screen) or known.age() > _STUCK_SECONDS:
        known.screen = _fit(job, screen)


def _watch_start(job: Job, backend: Backend, known: State) -> None:
    """No hook fires until the trust, login and first-run screens have been answered."""
    if tmux_faults.is_reported(known):
        return
    terminal = Terminal(job)
    quiet = terminal.idle_seconds() or 0
    if known.screen and min(quiet, known.age()) > _STILL_SECONDS:
        return
    screen = terminal.screen()
    if backend.shows_dialog(screen) or (backend.has_hooks and screen and quiet > _STUCK_SECONDS):
        if known.activity != "needs_input":
            known.become("needs_input")
        known.screen = _fit(job, screen)
        asked = (line.partition("?") for line in known.screen.splitlines())
        known.question = next(
            (f"{words.strip()}?" for words, mark, _ in asked if mark and words[-1:].isalpha()),
            "A start-up screen is in the way of the task.",
        )
    elif known.activity == "needs_input":
        known.become("starting")


def _fit(job: Job, screen: str) -> str:
    return secrets.fit_to_show(job, screens.words(screen), limit=None)[-_SCREEN_CHARACTERS:]
