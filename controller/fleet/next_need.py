"""`wait --any` with no names: the next thing, anywhere, that has not been shown yet.

Events only say when and where to look. `status` says what is true, so a question that has been
answered meanwhile is not returned.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from controller.client.jobs import JobClient
from controller.client.opener import Opener
from controller.fleet.cursors import NOW
from controller.fleet.events import EventStream
from controller.fleet.survey import survey
from controller.jobs.waiting import check_options
from controller.link.connection import Cancelled
from controller.state import shown
from node_agent.protocol import attention
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.events import FleetEvent
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.marks import kind_of, mark_of
from node_agent.protocol.wait import Until, Waited, WaitResult, ending_of

# However short the timeout, each node gets this long for its first answer.
_FIRST_ANSWER_SECONDS = 10
# Between two looks, so that a busy sweep does not keep its node answering `status`.
_PAUSE_SECONDS = 0.3
# Of the jobs that have ended well since the last wait, only the latest on each node are returned.
_MOST_FINISHED = 100
_WORTH_A_LOOK = ("needs_you", "failed", "done", "verified", "gap", "node_up")


def wait(
    nodes: Sequence[str],
    opener: Opener,
    until: Until,
    timeout_seconds: float | None,
    on_change: Callable[[Waited], None] | None,
) -> WaitResult:
    check_options(until, timeout_seconds)
    if not nodes:
        raise USAGE("no node is configured", "Run: orca-ctl provision -n HOST")
    before = shown.read()
    began = time.monotonic()
    deadline = began + (float("inf") if timeout_seconds is None else timeout_seconds)
    search = _Search(nodes, opener, until, before.marks)
    with EventStream(nodes, before.cursor or NOW, True, opener.connection) as stream:
        found: list[Waited] = []
        while not found:
            limit = max(deadline, began + _FIRST_ANSWER_SECONDS) if search.unheard else deadline
            left = max(limit - time.monotonic(), 0)
            event = stream.get(min(left, _PAUSE_SECONDS) if search.nodes_to_ask() else left)
            while event:
                search.note(event)
                event = stream.get(0)
            if stream.is_closed:
                raise Cancelled
            if not search.unheard and len(stream.errors) == len(nodes) and not search.has_answer:
                raise stream.errors[nodes[0]]  # It may be a mistyped name.
            if not (found := search.look()) and not left:
                break
        # If a node could not be asked about its events, the next wait reads them again.
        cursor = before.cursor if search.has_unasked_events() else stream.cursor
        failed_nodes = {node: error.message for node, error in stream.errors.items()}
    marks = {waited.job.job_id: _mark(waited.job) for waited in found if waited.job}
    if on_change:
        for waited in found:
            on_change(waited)
    opener.once_shown(partial(shown.add, marks, cursor))
    return WaitResult(not found, found, {} if found else failed_nodes)


class _Search:
    def __init__(
        self, nodes: Sequence[str], opener: Opener, until: Until, marks: dict[str, str]
    ) -> None:
        self.unheard = set(nodes)
        self.has_answer = False
        self._opener = opener
        self._until = until
        self._marks = marks
        # For each node that is due a look, the jobs that notable events have named.
        self._due: dict[str, list[str]] = {}
        self._down: set[str] = set()
        self._look_at = 0.0

    def nodes_to_ask(self) -> list[str]:
        return [node for node in self._due if node not in self._down]

    def has_unasked_events(self) -> bool:
        return any(self._due.values())

    def note(self, event: FleetEvent) -> None:
        self.unheard.discard(event.node)
        if event.kind == "node_down":
            self._down.add(event.node)
            if self._opener.notify:
                self._opener.notify(f"warning: {event.node} does not answer: {event.message}")
            return
        self._down.discard(event.node)
        self.has_answer = True
        if event.notable or event.kind in _WORTH_A_LOOK:
            named = self._due.setdefault(event.node, [])
            named += [event.job_id] if event.notable and event.job_id else []

    def look(self) -> list[Waited]:
        """Ask the nodes that are due, and return what they have that is new, earliest first."""
        if not (nodes := self.nodes_to_ask()):
            return []
        time.sleep(max(self._look_at - time.monotonic(), 0))
        connect = partial(self._opener.open, JobClient)
        overview = survey(nodes, None, connect, include_gpus=False, log_tail_lines=10)
        news: dict[str, JobStatus] = {}
        for view in overview.nodes:
            with suppress(OrcaError):
                if view.error is None:
                    news |= {job.job_id: job for job in self._news_among(view.node, view.jobs)}
                    del self._due[view.node]
        self._look_at = time.monotonic() + _PAUSE_SECONDS
        in_order = sorted(news.values(), key=lambda job: job.finished_at or "9")
        return [
            Waited(job.node, job.session, ending, job)
            for job in in_order
            if (ending := ending_of(job, self._until))
        ]

    def _news_among(self, node: str, listed: list[JobStatus]) -> list[JobStatus]:
        named = set(self._due[node][-_MOST_FINISHED:])
        # Such as a sweep's first failed point, which has no row in the overview.
        if missing := sorted(named - {job.job_id for job in listed}):
            with self._opener.open(JobClient, node) as client:
                listed = [*listed, *client.status(missing, include_gpus=False).jobs]
        return [
            job
            for job in listed
            if _is_for_the_pm(job, job.job_id in named)
            and self._marks.get(job.job_id) != _mark(job)
        ]


def _is_for_the_pm(job: JobStatus, is_notable: bool) -> bool:
    if attention.group_of(job) in ("needs_you", "to_review"):
        return True
    is_settled = job.superseded or attention.group_of(job) == "to_clean_up"
    return is_notable and kind_of(job) in ("done", "stopped") and not is_settled


def _mark(job: JobStatus) -> str:
    """Like `mark_of`, but work that was shown as done is not news again for being verified."""
    return mark_of(job).replace("verified", "done", 1)
