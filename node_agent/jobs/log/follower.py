"""Keeps a log's ring and events up to date. The job never waits for this."""

import os
import time
from contextlib import suppress

from node_agent.jobs.log import layout, progress, reading
from node_agent.jobs.log.events import EventWriter
from node_agent.jobs.log.ring import Ring
from node_agent.jobs.log.scan import FlaggedLine, Scanner
from node_agent.jobs.log.source import Source
from node_agent.system.store import durable

CHUNK_BYTES = 1 << 20
MIRROR_BYTES = 64 << 10
# Enough to fill a screen. Nobody can read a flood, and tmux takes long to draw it.
FLOOD_MIRROR_BYTES = 8 << 10
RING_INTERVAL_SECONDS = 0.3
DRAIN_SECONDS = 2.0


class Follower:
    """Follows one log. Events start at `start_offset`, and the ring also has earlier lines."""

    def __init__(self, log_path: str, start_offset: int) -> None:
        # There may be more to read already, so poll again without sleeping.
        self.behind = False
        self._log_path = log_path
        self._source = Source(log_path, start_offset)
        self._ring = Ring()
        self._scanner = Scanner()
        self._events = EventWriter(log_path)
        self._pace = progress.Pace()
        self._ring_changed = True
        self._ring_due = 0.0
        self._was_flooded = False
        with suppress(OSError):
            for cursor in self._source.cursors:
                earlier = min(cursor.offset, CHUNK_BYTES)
                self._ring.feed(os.pread(cursor.fd, earlier, cursor.offset - earlier))
            self._events.record([])

    def poll(self) -> bytes:
        """Read new output, and return the end of it. A disk error is never raised."""
        chunk = self._read_more()
        is_flooded = len(chunk) > MIRROR_BYTES
        shown = FLOOD_MIRROR_BYTES if is_flooded and self._was_flooded else MIRROR_BYTES
        self._was_flooded = is_flooded
        # Only a read that finds nothing proves that the ring is up to date.
        if 0 < len(chunk) < CHUNK_BYTES:
            chunk = chunk[-MIRROR_BYTES:] + self._read_more()
        if self._ring_changed and time.monotonic() >= self._ring_due:
            self._write_ring()
        return chunk[-shown:]

    def close(self) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        while self._read_more():
            if time.monotonic() >= deadline:
                self._skip_to_the_end()
                break
        self._record(self._scanner.feed(b"\n"))
        self._write_ring()
        self._source.close()

    def _read_more(self) -> bytes:
        seen = self._source.seen
        try:
            chunk = self._source.read(CHUNK_BYTES)
        except OSError:
            chunk = b""
        self.behind = len(chunk) == CHUNK_BYTES
        if chunk:
            self._ring.feed(chunk)
            self._record(self._scanner.feed(chunk))
        if chunk or (self._source.seen and not seen):
            self._ring_changed = True
        return chunk

    def _skip_to_the_end(self) -> None:
        """Skip what we are too far behind to read, because the job's last lines matter more."""
        with suppress(OSError):
            for cursor in self._source.cursors:
                skipped = os.fstat(cursor.fd).st_size - CHUNK_BYTES - cursor.offset
                if skipped > 0:
                    cursor.seek(cursor.offset + skipped)
                    text = f"[{skipped:,} bytes came too fast to examine; they are in the log]"
                    self._ring.feed(f"\n{text}\n".encode())
                    self._record([FlaggedLine("warning", text, text)])
                self._read_more()
        self._read_more()

    def _record(self, findings: list[FlaggedLine]) -> None:
        if findings:
            with suppress(OSError):
                self._events.record(findings)

    def _write_ring(self) -> None:
        now = time.monotonic()
        self._ring_due = now + RING_INTERVAL_SECONDS
        lines = self._ring.lines()
        if found := progress.find(lines):
            self._pace.observe(found, now)
        text = b"".join(line.encode() + b"\n" for line in lines)
        with suppress(OSError):
            layout.restore_directory(self._log_path)
            ring, state = layout.ring_path(self._log_path), layout.ring_state_path(self._log_path)
            durable.write_file(ring, text, sync=False, make_parents=False)
            durable.write_json(state, self._state(), sync=False, make_parents=False)
            self._ring_changed = False

    def _state(self) -> layout.RingState:
        seen = self._source.seen
        return layout.RingState(
            inode=seen.st_ino if seen else 0,
            size=seen.st_size if seen else 0,
            mtime_ns=seen.st_mtime_ns if seen else 0,
            seconds_per_step=self._pace.seconds_per_step,
        )


def catch_up(log_path: str) -> None:
    """Process what was written after a follower was killed. Its last events may be repeated."""
    with suppress(OSError):
        log, state = os.stat(log_path), reading.ring_state(log_path)
        offset = state.size if state and state.inode == log.st_ino else log.st_size - CHUNK_BYTES
        Follower(log_path, max(offset, 0)).close()
