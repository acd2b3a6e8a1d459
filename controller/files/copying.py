"""Running a push or a pull, batch by batch. Each side's work is in node_agent.system.copying."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import msgspec

from controller.link.connection import Connection
from node_agent.protocol import transfer
from node_agent.protocol.errors import REPLY_LOST, UNREACHABLE, USAGE, OrcaError, from_os_error
from node_agent.protocol.frames import Data, Event
from node_agent.protocol.limits import check_path
from node_agent.protocol.transfer import (
    COPY_PARTIAL,
    COPY_REFUSED,
    CopyBatch,
    CopyPlan,
    CopyProgress,
    CopyResult,
    PullData,
    PullPlan,
    PushData,
    PushPlan,
    Want,
)
from node_agent.system.copying import destination, source
from node_agent.system.store import paths
from node_agent.system.store.text import path_as_text

OnProgress = Callable[[CopyProgress], None]

_FAILURES_IN_MESSAGE = 5


class Copy:
    """One push or one pull."""

    def __init__(
        self,
        connection: Connection,
        *,
        same_machine: bool,
        overwrite: bool,
        on_progress: OnProgress | None,
    ) -> None:
        self._same_machine = same_machine
        self._call = connection.call
        self._overwrite = overwrite
        self._meter = _Meter(on_progress)
        self._result = CopyResult()

    def push(self, local: str, remote: str, use_gitignore: bool) -> CopyResult:
        from controller.files.ignores import Ignores

        name, remote = _own_name(local), _with_slash_if_home_or_here(remote)
        local = os.path.expanduser(local)
        is_ignored = Ignores(local) if use_gitignore else lambda _: False
        start: bytes | None = b""
        with self._explaining_failures():
            while start is not None:
                batch = source.list_batch(local, start, is_ignored)
                plan = self._call(PushPlan(remote, os.fsencode(name), batch, self._overwrite))
                if not self._begin_batch(batch, plan):
                    break
                if plan.wants:
                    frames = map(self._meter.count, source.send(batch.root, plan.wants))
                    request = PushData(plan.root, plan.wants, self._overwrite)
                    self._result.add(self._call(request, upload=frames))
                start = batch.next_path
        return self._outcome()

    def pull(self, remote: str, local: str | None, glob: str | None) -> CopyResult:
        name = _own_name(remote if local is not None else remote.rstrip("/") or "/")
        if local is None and not name:
            raise USAGE(f"{remote} has no name of its own", "Say where it should go.")
        local = os.path.expanduser(_with_slash_if_home_or_here("." if local is None else local))
        start: bytes | None = b""
        with self._explaining_failures():
            while start is not None:
                batch = self._call(PullPlan(remote, start, glob))
                plan = destination.plan(local, name, batch, self._overwrite)
                if not self._begin_batch(batch, plan):
                    break
                if plan.wants:
                    self._fetch(batch.root, plan)
                start = batch.next_path
        if glob and not (self._result.copied or self._result.unchanged):
            self._result.warn(f"no file under {remote} matches {glob}")
        return self._outcome()

    def _begin_batch(self, batch: CopyBatch, plan: CopyPlan) -> bool:
        # Later batches would find the copy, and copy it again without end.
        if self._same_machine and plan.root.startswith(batch.root.rstrip(b"/") + b"/"):
            raise USAGE(f"{path_as_text(batch.root)} cannot be copied into itself")
        self._result.destination = plan.result.destination
        self._result.add(batch.result)
        self._result.add(plan.result)
        self._meter.expect(plan.wants)
        return not plan.is_destination_unusable

    def _fetch(self, root: bytes, plan: CopyPlan) -> None:
        receiver = destination.Receiver(plan.root, plan.wants, self._overwrite)

        def take(frame: Data | Event) -> None:
            if isinstance(frame, Data):
                receiver.take(self._meter.count(frame))

        with closing(receiver):
            self._call(PullData(root, plan.wants), take)
        self._result.add(receiver.result)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (OrcaError, OSError) as caught:
            error = from_os_error(caught) if isinstance(caught, OSError) else caught
            if not self._meter.has_begun:
                raise error from None
            link_failed = UNREACHABLE.matches(error) or REPLY_LOST.matches(error)
            raise COPY_PARTIAL(
                f"the copy to {self._result.destination} was cut short: {error.message}",
                f"{'Repeat' if link_failed else 'Fix that, and repeat'} the command: "
                "it goes on where it stopped.",
            ) from error

    def _outcome(self) -> CopyResult:
        result = self._result
        if not result.failed_count:
            return result
        named = result.failed[:_FAILURES_IN_MESSAGE]
        reasons = [f"{failure.path}: {failure.reason}" for failure in named]
        if result.failed_count > len(named):
            reasons.append(f"and {result.failed_count - len(named):,} more")
        hint = "Fix the cause, and repeat the command: it sends only what is missing."
        if any(failure.reason == destination.IS_NEWER for failure in result.failed):
            hint = "Look at the newer files first. --overwrite replaces them."
        counts = f"{result.copied:,} copied to {result.destination}; {result.failed_count:,} not:"
        code = COPY_PARTIAL if result.copied else COPY_REFUSED
        raise code("\n  ".join([counts, *reasons]), hint, **msgspec.to_builtins(result))


class _Meter:
    """Reports a copy's progress by counting its frames."""

    def __init__(self, on_progress: OnProgress | None) -> None:
        self.has_begun = False
        self._on_progress = on_progress
        self._waiting: list[Want] = []
        self._finished_bytes = self._total_bytes = 0

    def expect(self, wants: list[Want]) -> None:
        self._waiting = wants[::-1]
        self._total_bytes += sum(want.entry.size for want in wants)

    def count(self, frame: Data) -> Data:
        self.has_begun = True
        if self._on_progress and self._waiting:
            entry = self._waiting[-1].entry
            if frame.stream == transfer.CHUNK:
                done = self._finished_bytes + frame.offset + len(frame.data)
            else:
                done = self._finished_bytes = self._finished_bytes + entry.size
                self._waiting.pop()
            self._on_progress(CopyProgress(path_as_text(entry.path), done, self._total_bytes))
        return frame


def _own_name(source_path: str) -> str:
    """Return a source's name, or "" for `dir/`, `.` and the like, which mean its content."""
    check_path("path", source_path)
    if not source_path or "\0" in source_path:
        raise USAGE(f"{source_path!r} is not a path")
    name = os.path.basename(source_path)
    return "" if name in (".", "..") or source_path in ("~", paths.home()) else name


def _with_slash_if_home_or_here(destination_path: str) -> str:
    """Add a slash to `~` or `.`, so that a directory is copied into it and not strewn over it."""
    return destination_path if _own_name(destination_path) else destination_path.rstrip("/") + "/"
