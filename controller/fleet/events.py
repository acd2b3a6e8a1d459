"""Merges the journals of many nodes into one stream. Each node has a thread and one channel."""

import heapq
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import Empty, Full, Queue
from typing import NamedTuple

import msgspec

from controller.fleet.cursors import Cursor
from controller.jobs.waiting import Connect
from controller.link.connection import Cancelled
from controller.link.fan import Fan
from controller.link.retry import Backoff
from node_agent.protocol.errors import UNREACHABLE, OrcaError
from node_agent.protocol.events import FleetEvent, Kind, Page, Position, timestamp
from node_agent.protocol.frames import Data, Event
from node_agent.system import failures
from node_agent.system.store.text import printable

# A slow consumer holds the nodes back once so many pages wait, so memory stays bounded.
_WAITING_PAGES = 64
_FIRST_PAUSE_SECONDS = 0.2
# Servers ban an address that fails to log in too often.
_LONGEST_PAUSE_SECONDS = 15
_CHECK_SECONDS = 0.5


class _Item(NamedTuple):
    """An event, a position to move to once it has been handed over, or both."""

    event: FleetEvent | None
    journal: str = ""
    position: Position | None = None


class EventStream:
    """An iterator of events. Close it, from any thread, or use it in a `with` block.

    `cursor` resumes after the last event that it has returned. `errors` has, by node, why each
    one that is down did not answer.
    """

    def __init__(
        self, nodes: Sequence[str], since: str | None, follow: bool, connect: Connect
    ) -> None:
        self._closed = threading.Event()
        self._cursor = Cursor(since)
        self._follow = follow
        self._inbox: Queue[list[_Item] | None] = Queue(_WAITING_PAGES if follow else 0)
        self._ready: deque[_Item] = deque()
        self.errors: dict[str, OrcaError] = {}
        # The readers do not refer to the stream, so that dropping it closes it.
        readers = {
            node: _Reader(node, str(self._cursor), self._inbox, self.errors, self._closed)
            for node in nodes
        }
        self._unfinished = len(nodes)
        self._gathered: list[_Item] = []
        Fan(nodes, lambda node: readers[node].run(connect, follow))

    @property
    def cursor(self) -> str:
        return str(self._cursor)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def __iter__(self) -> Iterator[FleetEvent]:
        return self

    def __next__(self) -> FleetEvent:
        if event := self.get():
            return event
        raise StopIteration

    def get(self, timeout_seconds: float | None = None) -> FleetEvent | None:
        """Return the next event, or None after the timeout or once the stream has ended."""
        deadline = time.monotonic() + (float("inf") if timeout_seconds is None else timeout_seconds)
        while not self._closed.is_set():
            if self._ready:
                event, journal, position = self._ready.popleft()
                is_new = position is None or self._cursor.advance(journal, position)
                if event and is_new:
                    event.cursor = self.cursor
                    return event
            elif not (self._unfinished and self._receive(deadline)):
                break
        return None

    def close(self) -> None:
        """End the stream and its connections. It does not block."""
        self._closed.set()
        with suppress(Full):
            self._inbox.put_nowait([])

    def __enter__(self) -> "EventStream":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._closed.set()

    def _receive(self, deadline: float) -> bool:
        """Take what a reader sends next. Return False if the deadline passes first."""
        try:
            left = max(deadline - time.monotonic(), 0)
            items = self._inbox.get(timeout=min(left, _CHECK_SECONDS))
        except Empty:
            return time.monotonic() < deadline
        if items is not None:
            (self._ready if self._follow else self._gathered).extend(items)
            return True
        self._unfinished -= 1
        if not self._unfinished:
            self._ready.extend(_by_time(self._gathered))
            self._gathered.clear()
        return True


def _by_time(items: list[_Item]) -> Iterator[_Item]:
    """Interleave the journals by time, and keep each in its own order."""
    journals = defaultdict(list)
    for item in items:
        journals[item.journal].append(item)
    return heapq.merge(*journals.values(), key=lambda item: item.event.time if item.event else "")


class _Reader:
    """Reads one node. When following, it reconnects for ever, and resumes where it was."""

    def __init__(
        self,
        node: str,
        cursor: str,
        inbox: "Queue[list[_Item] | None]",
        errors: dict[str, OrcaError],
        closed: threading.Event,
    ) -> None:
        self._node = node
        self._cursor = Cursor(cursor)
        self._inbox = inbox
        self._errors = errors
        self._closed = closed
        self._pauses = Backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self._must_greet = False

    def run(self, connect: Connect, follow: bool) -> None:
        self._must_greet, connection = follow, None
        with suppress(Cancelled), ExitStack() as opened:
            while not self._closed.is_set():
                try:
                    connection = connection or opened.enter_context(
                        connect(self._node, self._closed)
                    )
                    connection.call(self._cursor.request(follow), self._take)
                except Exception as error:
                    self._note_down(failures.explain(error))
                if not follow:
                    break
                is_link_fault = UNREACHABLE.matches(self._errors[self._node])
                self._closed.wait(next(self._pauses) if is_link_fault else _LONGEST_PAUSE_SECONDS)
            self._put(None)

    def _take(self, frame: Data | Event) -> None:
        assert isinstance(frame, Event)
        page = msgspec.msgpack.decode(frame.body, type=Page)
        items = [_Item(event, page.journal, position) for event, position in page.events]
        for event, _ in page.events:
            event.node = self._node
        if page.end:
            self._cursor.advance(page.journal, page.end)
        items.append(_Item(None, page.journal, page.end))
        if self._must_greet:
            self._must_greet = False
            self._errors.pop(self._node, None)
            self._pauses.reset()
            # With nothing to catch up on, the greeting's cursor already has the node's position.
            items.insert(0 if page.events else 1, self._notice("node_up", ""))
        self._put(items)

    def _note_down(self, error: OrcaError) -> None:
        was_down = self._node in self._errors
        self._errors[self._node], self._must_greet = error, True
        if not was_down:
            reason = " ".join(printable(error.message).split()).removeprefix(f"{self._node}: ")
            self._put([self._notice("node_down", reason)])

    def _notice(self, kind: Kind, message: str) -> _Item:
        now = timestamp(time.time())
        return _Item(FleetEvent(time=now, node=self._node, kind=kind, message=message))

    def _put(self, items: list[_Item] | None) -> None:
        while not self._closed.is_set():
            with suppress(Full):
                return self._inbox.put(items, timeout=_CHECK_SECONDS)
        raise Cancelled
