"""Asking a rate-limited agent to continue, when it is time and its provider's turn has come."""

import re
import time

from node_agent.jobs import runners
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.system.store import cluster, durable, locks
from node_agent.workers.agents import failures, state
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.keyboard import Keyboard, wait_for
from node_agent.workers.agents.menus import MenuAnswer
from node_agent.workers.agents.plan import read_plan

CONTINUE = "The provider's rate limit stopped your last turn. Continue where you left off."
_STAGGER_SECONDS = 5
_BOX_SECONDS = 15


class _LastAsked(durable.Record):
    """For each provider, when one of its workers on this host was last asked to continue."""

    is_cache = True

    at: dict[str, float] = {}


def is_due(known: state.State) -> bool:
    return known.activity == "rate_limited" and (known.retry_at or 0) <= time.time()


def recover(job: Job, keyboard: Keyboard) -> None:
    spec = read_plan(job).options
    if not take_turn(spec.api_provider or f"backend:{spec.backend}"):
        return
    with keyboard.locked():
        with state.change(job) as known:
            if not is_due(known):  # Someone has sent it a message meanwhile.
                return
            # Should this go wrong, the next try waits; if not, the agent's hook clears the time.
            known.retry_at = failures.retry_time(known.stalls + 1, None, time.time())
        screen = keyboard.screen()
        offer = keyboard.backend.spec.limit_dialog
        if offer and keyboard.backend.shows_dialog(screen) and re.search(offer, screen):
            if _choose_to_retry(job, keyboard.backend):
                return
            runners.terminal_of(job).press("Escape")
            wait_for(lambda: not keyboard.backend.shows_dialog(keyboard.screen()), _BOX_SECONDS)
        keyboard.fill(CONTINUE, _BOX_SECONDS)
        keyboard.submit(CONTINUE)


def _choose_to_retry(job: Job, backend: Backend) -> bool:
    """Have the agent repeat its request, if its dialog offers that. Return whether it does."""
    from node_agent.workers.agents.dialogs import Dialog

    dialog = Dialog(job, backend)
    menu = dialog.menu()
    if menu is None or not (retry := menu.find(backend.menu_style.retry_after_limit)):
        return False
    dialog.prepare(menu, MenuAnswer(retry[:1]))
    dialog.confirm()
    with state.change(job) as known:
        known.become("working")
    return True


def take_turn(provider: str) -> bool:
    """Let one worker of `provider` go at a time, so that they do not all hit the limit again."""
    path = f"{cluster.shared_dir()}/rate-limits.json"
    with locks.locked(f"{path}.lock", 5):
        try:
            last = durable.read_record(path, _LastAsked) or _LastAsked()
        except OrcaError:
            last = _LastAsked()
        if abs(time.time() - last.at.get(provider, 0)) < _STAGGER_SECONDS:
            return False
        last.at[provider] = time.time()
        durable.write_json(path, last, sync=False)
    return True
