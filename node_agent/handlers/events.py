"""Reading and following the node's journals, and testing its notifications."""

import time

import msgspec

from node_agent.events import notify_process, notifying, places, recording
from node_agent.events.comparing import Comparer
from node_agent.events.journal import Journal
from node_agent.events.reading import Reader
from node_agent.handlers import listing
from node_agent.jobs import lookup
from node_agent.protocol.errors import LOCK_BUSY, OrcaError
from node_agent.protocol.events import (
    FleetEvent,
    NoteLanding,
    Page,
    Position,
    ReadEvents,
    timestamp,
)
from node_agent.protocol.frames import Event
from node_agent.queue import process
from node_agent.system.context import Context

# Polling, since inotify does not see a write from another NFS client.
_POLL_SECONDS = 0.2
_REPAIR_SECONDS = 5
_PAGE_EVENTS = 500


def read(request: ReadEvents, context: Context) -> None:
    ago = request.seconds_ago
    since_time = "" if ago is None else timestamp(max(time.time() - ago, 0))
    notify_process.note_settings(context.settings)
    comparer = Comparer(context.settings, listing.undo_interrupted_launches)
    feeds: dict[str, _Feed] = {}
    while True:
        comparer.tick()
        for journal in places.everywhere():  # A node may join a cluster meanwhile.
            if (name := places.name_of(journal)) not in feeds:
                feeds[name] = _Feed(Reader(journal, request.after.get(name), since_time), context)
            feeds[name].send_news()
        if not request.follow:
            return
        context.peer.receive(_POLL_SECONDS)
        process.keep_up_with_slurm()


def note_landing(request: NoteLanding, context: Context) -> None:
    job = lookup.require_ours(request.job_id, context.settings)
    recording.record_landing(job, request.tip, request.branch)


class _Feed:
    """Sends one journal's events to the controller."""

    def __init__(self, reader: Reader, context: Context) -> None:
        self._reader = reader
        self._journal = reader.journal
        self._context = context
        self._is_new = True
        self._has_reported_fault = False
        self._repair_at = 0.0

    def send_news(self) -> None:
        is_amiss = self._reader.is_missing or self._journal.has_unreported_loss()
        if self._is_new or (is_amiss and time.monotonic() >= self._repair_at):
            self._repair()
        found = self._reader.read()
        if self._is_new:
            notifying.resume(self._journal)
        if found or self._is_new:
            end, node = self._reader.position, self._context.settings.name
            events: list[tuple[FleetEvent, Position | None]] = [
                (line.event.as_reply(node), Position(end.epoch, line.number))
                for line in found
                if line.event and end
            ]
            while len(events) > _PAGE_EVENTS:
                page, events = events[:_PAGE_EVENTS], events[_PAGE_EVENTS:]
                self._send(page, page[-1][1])
            self._send(events, end)
        self._is_new = False

    def _repair(self) -> None:
        """Make the journal if it is missing, and have it say so if an event was lost."""
        try:
            _open_for_writing(self._journal, self._reader.position)
            self._has_reported_fault = False
        except (OSError, OrcaError) as error:
            self._repair_at = time.monotonic() + _REPAIR_SECONDS
            is_fatal = isinstance(error, OrcaError) and not LOCK_BUSY.matches(error)
            if is_fatal:
                raise
            if not self._has_reported_fault:
                self._has_reported_fault = True
                reason = error.strerror if isinstance(error, OSError) else "it stays locked"
                gap = FleetEvent(
                    time=timestamp(time.time()),
                    node=self._context.settings.name,
                    kind="gap",
                    message=f"the journal cannot be written: {reason}",
                )
                self._send([(gap, None)], None)

    def _send(self, events: list[tuple[FleetEvent, Position | None]], end: Position | None) -> None:
        page = Page(places.name_of(self._journal), events, end)
        self._context.peer.send(Event(msgspec.Raw(msgspec.msgpack.encode(page))))


def _open_for_writing(journal: Journal, position: Position | None) -> None:
    with journal.writing(recording.BRIEF_SECONDS) as writer:
        if position and position.epoch == writer.header.epoch:
            writer.skip_past(position.number)
