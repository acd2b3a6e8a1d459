"""Carries out an action: its dialog, its call, and telling the user how it went."""

from collections.abc import Callable
from functools import partial

from textual.screen import Screen

from controller import JobStatus, OrcaError, WorkerStatus
from controller.tables import detail
from controller.tables import jobs as words
from controller.tables.layout import GREEN, RED, Page
from controller.ui.actions import Action, Outcome
from controller.ui.dialogs import Confirm, Notice, Prompt
from controller.ui.feed import NodeFeed
from controller.ui.rows import Key, key_of
from controller.ui.styles import as_toast
from controller.ui.threads import in_thread

_FAILURE_SECONDS = 15


class Commands:
    """`busy` says what is being done to each row, and `outcomes` how the last action there went."""

    def __init__(self, screen: Screen[None], on_change: Callable[[], None]) -> None:
        self.busy: dict[Key, str] = {}
        self.outcomes: dict[Key, detail.Fact] = {}
        self._screen = screen
        self._on_change = on_change
        # Text that did not get through is offered again.
        self._drafts: dict[tuple[Key, str], str] = {}

    async def begin(self, action: Action, job: JobStatus, node: NodeFeed) -> None:
        """Ask the user. Whatever happens to the list meanwhile, the action is for this `job`."""

        def draw(page: Page) -> None:
            page.wrapped([], action.explain(_with_latest_screen(job, node)))

        def go_on(reply: str | bool | None) -> None:
            if reply:
                self.busy[key_of(job)] = action.doing
                self._on_change()
                text = reply if isinstance(reply, str) else ""
                self._screen.run_worker(self._perform(action, job, node, text))

        verb = "Send to" if action.verb == "send" else action.verb.capitalize()
        title = f"{verb} {job.session} on {job.node}"
        if action.placeholder:
            draft = self._drafts.get((key_of(job), action.verb), "")
            await self._screen.app.push_screen(
                Prompt(title, draw, action.placeholder, draft), go_on
            )
        else:
            await self._screen.app.push_screen(Confirm(f"{title}?", draw), go_on)

    async def decline(self, action: Action, job: JobStatus) -> None:
        """Say that the action does not apply to this job."""
        state = self.busy.get(key_of(job)) or words.state(job)[0]
        purpose = action.help[0].lower() + action.help[1:]
        text = f"Cannot {action.verb} {job.session}: {state}.\nThis key is to {purpose}."
        if action.placeholder:
            notice = Notice(action.verb.capitalize(), lambda page: page.wrapped([], text))
            await self._screen.app.push_screen(notice)
        else:
            self._screen.notify(as_toast(text), severity="warning", markup=False)

    def report(self, job: JobStatus, verb: str, outcome: Outcome) -> None:
        """Show the start of an outcome in a toast, and keep all of it for the row's summary."""
        self.outcomes[key_of(job)] = verb, outcome.text, GREEN if outcome.went_well else RED
        notify = partial(self._screen.notify, as_toast(outcome.text), markup=False)
        if outcome.went_well:
            notify()
        else:
            notify(severity="error", timeout=_FAILURE_SECONDS)
        self._on_change()

    async def _perform(self, action: Action, job: JobStatus, node: NodeFeed, text: str) -> None:
        key = key_of(job)
        try:
            outcome = await in_thread(lambda: action.perform(node.client, job, text))
        except OrcaError as error:
            outcome = failure(job, error)
            self._drafts[key, action.verb] = text
        else:
            self._drafts.pop((key, action.verb), None)
        del self.busy[key]
        node.refresh()
        self.report(job, action.verb, outcome)


def _with_latest_screen(job: JobStatus, node: NodeFeed) -> JobStatus:
    """Return later news of the job only while that is of the very same question."""
    if isinstance(job, WorkerStatus) and job.question_id and node.view:
        workers = (later for later in node.view.jobs if isinstance(later, WorkerStatus))
        asked = job.job_id, job.question_id
        return next((later for later in workers if (later.job_id, later.question_id) == asked), job)
    return job


def failure(job: JobStatus, error: OrcaError) -> Outcome:
    message = error.message.replace(job.job_id, job.session) if job.job_id else error.message
    named = message if job.session in message else f"{job.session}: {message}"
    return Outcome(f"{named}\n{error.hint}".strip(), went_well=False)
