"""Keeps the status of many nodes fresh. Each has its own thread, so a dead one stalls no other."""

import threading
import time
from collections.abc import Generator, Sequence
from typing import Any

from controller.client.jobs import JobClient
from controller.client.opener import Opener
from controller.fleet import survey
from controller.fleet.survey import FleetStatus, NodeView
from controller.link.fan import Fan
from node_agent.protocol.errors import TIMED_OUT, OrcaError
from node_agent.protocol.sessions import Sessions

# ssh gives up on a silent connection only after 45 s. We call its last answer stale sooner.
_STALE_SECONDS = 15
# Full detail runs git and gh for each worker.
_FULL_DETAIL_SECONDS = 60
# Servers ban an address that fails to log in too often.
_PAUSE_AFTER_ERROR_SECONDS = 10


class StatusPoller:
    def __init__(
        self,
        names: Sequence[str],
        session: Sessions | None,
        interval: float,
        options: dict[str, Any],
    ) -> None:
        self._names = names
        self._session = session
        self._interval = interval
        self._options = options
        self._stale_after = interval + _STALE_SECONDS
        if options.get("detail") == "full":
            self._stale_after += _FULL_DETAIL_SECONDS
        self._latest: dict[str, tuple[float, NodeView]] = {}
        self._all_answered = threading.Event()
        self._closed = threading.Event()

    def statuses(self, pause: float) -> Generator[FleetStatus, None, None]:
        """Yield the latest answers every `pause` seconds, until the generator is closed."""
        fan = Fan(self._names, self._follow)
        try:
            self._all_answered.wait(1)
            while True:
                yield FleetStatus(self._view(name) for name in self._names if name in self._latest)
                if not fan.pending:
                    time.sleep(pause)
                elif (ended := fan.next(pause)) and isinstance(ended[1], OrcaError):
                    raise ended[1]
        finally:
            self._closed.set()

    def _view(self, name: str) -> NodeView:
        heard_at, view = self._latest[name]
        silence = time.monotonic() - heard_at
        if view.error or silence < self._stale_after:
            return view
        return survey.recall(name, TIMED_OUT(f"no answer for {silence:.0f} s"), self._session)

    def _follow(self, name: str) -> None:
        # These clients report no progress, which would be printed over a live display.
        with Opener().open(JobClient, name, cancelled=self._closed) as client:
            while not self._closed.is_set():
                try:
                    view = survey.look(client, self._session, **self._options)
                except OrcaError as error:
                    view = survey.recall(name, error, self._session)
                self._latest[name] = time.monotonic(), view
                if len(self._latest) == len(self._names):
                    self._all_answered.set()
                least = _PAUSE_AFTER_ERROR_SECONDS if view.error else 0
                self._closed.wait(max(self._interval, least))
