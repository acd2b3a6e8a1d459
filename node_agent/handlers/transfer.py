"""The node's side of push and pull."""

import os
from contextlib import closing

from node_agent.files import pushed
from node_agent.files.selection import glob_matcher
from node_agent.protocol.frames import Data
from node_agent.protocol.transfer import (
    CHUNK,
    END,
    SAME,
    CopyBatch,
    CopyEntry,
    CopyPlan,
    CopyResult,
    PullData,
    PullPlan,
    PushData,
    PushPlan,
)
from node_agent.system.context import Context
from node_agent.system.copying import destination, source
from node_agent.system.store.text import path_as_text

_NAMED_JOBS = 5


def push_plan(request: PushPlan, context: Context) -> CopyPlan:
    path = context.path(request.path) + ("/" if request.path.endswith("/") else "")
    return destination.plan(path, os.fsdecode(request.name), request.batch, request.overwrite)


def push_data(request: PushData, context: Context) -> CopyResult:
    with closing(destination.Receiver(request.root, request.wants, request.overwrite)) as receiver:
        with closing(_Push(request.root, receiver)) as push:
            while receiver.entry:
                if isinstance(frame := context.peer.receive(timeout=60), Data):
                    push.take(receiver.entry, frame)
        push.warn_of_live_jobs()
        return receiver.result


def pull_plan(request: PullPlan, context: Context) -> CopyBatch:
    only = glob_matcher(request.glob) if request.glob else None
    return source.list_batch(context.path(request.path), request.start, only=only)


def pull_data(request: PullData, context: Context) -> None:
    known = pushed.PushedFiles()
    for want in request.wants:
        path = _path_of(request.root, want.entry)
        for frame in source.send(request.root, [want]):
            context.peer.send(frame)
            # The PM now has this edit, so a later push need not warn of it.
            if frame.stream in (END, SAME) and want.entry.kind == "file" and known.is_tracked(path):
                known.note(path)
    known.save()


class _Push:
    """Passes frames to a receiver, and warns of what the files that arrive may disturb."""

    def __init__(self, root: bytes, receiver: destination.Receiver) -> None:
        self._root = root
        self._receiver = receiver
        self._known = pushed.PushedFiles()
        self._changed_directories: set[str] = set()

    def take(self, entry: CopyEntry, frame: Data) -> None:
        if frame.stream == CHUNK:
            self._receiver.take(frame)
            return
        path, result = _path_of(self._root, entry), self._receiver.result
        is_edit = frame.stream == END and entry.kind != "directory" and self._known.was_edited(path)
        kept = pushed.keep_edit(path) if is_edit else None
        copied, unchanged = result.copied, result.unchanged
        self._receiver.take(frame)
        if result.copied > copied:
            self._changed_directories.add(os.path.dirname(path))
            if kept:
                result.warn(path_as_text(f"{path} was edited on the node; that version is {kept}"))
        if entry.kind == "file" and (result.copied, result.unchanged) != (copied, unchanged):
            self._known.note(path)

    def close(self) -> None:
        self._known.save()

    def warn_of_live_jobs(self) -> None:
        if not self._changed_directories:
            return
        from node_agent.jobs import working_in

        if sessions := working_in.sessions_affected_by(self._changed_directories):
            names = ", ".join(sessions[:_NAMED_JOBS]) + ", ..." * (len(sessions) > _NAMED_JOBS)
            self._receiver.result.warn(
                f"running work sees the changed files ({names}); "
                "`launch --code` gives a job a copy of its own"
            )


def _path_of(root: bytes, entry: CopyEntry) -> str:
    return os.fsdecode(os.path.join(root, entry.path).rstrip(b"/"))
