"""Collecting the exit codes of a supervisor's children, also after it has forked a copy."""

import os
import select
import struct
from contextlib import suppress

from node_agent.system.process import processes

_REPORT = struct.Struct("ii")
_REPORT_SECONDS = 0.1


class Children:
    def __init__(self) -> None:
        self.exit_codes: dict[int, int] = {}
        # In a copy: where the original, which is still the parent, reports each child that ends.
        self._reports: int | None = None

    def reap(self, pid: int = -1) -> dict[int, int]:
        """Return the exit codes that are new, by pid."""
        ended = processes.reap(pid)
        if self._reports is not None:
            with suppress(BlockingIOError):
                ended.update(_REPORT.iter_unpack(os.read(self._reports, 4096 * _REPORT.size)))
        self.exit_codes |= ended
        return ended

    def await_reports(self) -> None:
        """Give the original a moment to report the children that have just ended."""
        while self._reports is not None:
            select.select([self._reports], [], [], _REPORT_SECONDS)
            if not self.reap():
                return

    def continue_in_a_copy(self) -> None:
        """Fork, and return only in the copy, which has a session of its own.

        The original stays, so that orphans still come to a parent that marks them as the job's.
        """
        reports, writing_end = os.pipe()
        for fd in (reports, writing_end):
            os.set_blocking(fd, False)
        if copy := os.fork():
            while (ended := os.wait())[0] != copy:
                with suppress(BlockingIOError):
                    os.write(writing_end, _REPORT.pack(ended[0], processes.exit_code(ended[1])))
            os._exit(0)
        os.close(writing_end)
        self._reports = reports
        os.setsid()
