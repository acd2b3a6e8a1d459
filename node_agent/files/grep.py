"""Runs a search in a child process, because only a kill is sure to stop a slow regex."""

import math
import os
import signal
import time
from collections.abc import Generator
from typing import NoReturn

import msgspec

from node_agent.files import binary, selection
from node_agent.files.search import Found, Reached, Search, Step, Unreadable
from node_agent.protocol.errors import CHILD_KILLED, OS_ERROR, OrcaError
from node_agent.protocol.files import Grep, GrepResult, Match
from node_agent.system.context import Peer
from node_agent.system.store.regular import open_regular
from node_agent.system.store.text import path_as_text

_FINISHED = b"."


def search_with_timeout(root: str, request: Grep, peer: Peer) -> GrepResult:
    _require_readable(root)
    search = Search(root, request)
    path, line = selection.parse_cursor(request.cursor)
    matches: list[Match] = []
    skips = selection.Skips()
    room = selection.MAX_REPLY_CHARACTERS
    binaries = 0
    cut = timed_out = False
    steps = _steps_from_child(search, request.timeout_seconds, peer)
    try:
        for step in steps:
            if isinstance(step, Reached):
                path, line = os.fsdecode(step.path), step.line
            elif isinstance(step, Found):
                match = step.match
                if cut := len(matches) == request.max_matches or room < 0:
                    line = match.line
                    break
                matches.append(match)
                room -= sum(map(len, (match.path, match.text, *match.before, *match.after)))
                line = match.line + 1
            elif os.fsdecode(step.path) == root and not matches:
                raise _refusal(root, step)
            elif step.is_binary:
                binaries += 1
            else:
                skips.add(os.fsdecode(step.path), step.reason)
    except TimeoutError:
        cut = timed_out = True
    finally:
        steps.close()
    cursor = selection.make_cursor(path, line) if cut else None
    return GrepResult(
        path_as_text(root), matches, cut, timed_out, cursor, skips.named, skips.count, binaries
    )


def _refusal(path: str, step: Unreadable) -> OrcaError:
    if step.is_binary:
        return binary.refusal(path, step.reason)
    return OS_ERROR(f"{path_as_text(path)}: {step.reason}")


def _require_readable(root: str) -> None:
    if os.path.isdir(root):
        os.scandir(root).close()
    else:
        os.close(open_regular(root))


def _steps_from_child(search: Search, seconds: float, peer: Peer) -> Generator[Step, None, None]:
    deadline = time.monotonic() + seconds
    decoder = msgspec.json.Decoder(Step)
    read_fd, write_fd = os.pipe()
    pid = os.fork()
    if pid == 0:
        _search_and_exit(search, seconds, write_fd)
    os.close(write_fd)
    os.set_blocking(read_fd, False)
    try:
        unfinished = b""
        while unfinished != _FINISHED:
            if time.monotonic() >= deadline:
                raise TimeoutError
            peer.receive(deadline - time.monotonic(), wake_on=[read_fd])
            try:
                chunk = os.read(read_fd, 1 << 16)
            except BlockingIOError:
                continue
            if not chunk:
                raise CHILD_KILLED("the search died", "The node may be out of memory.")
            lines, _, unfinished = (unfinished + chunk).rpartition(b"\n")
            yield from decoder.decode_lines(lines)
    finally:
        os.close(read_fd)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _search_and_exit(search: Search, seconds: float, write_fd: int) -> NoReturn:
    try:
        # Close inherited descriptors, or the connection would outlive the server. The alarm ends
        # the search even if the server is killed.
        os.closerange(0, write_fd)
        os.closerange(write_fd + 1, 1024)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(seconds) + 2)
        search.run(lambda step: os.write(write_fd, msgspec.json.encode(step) + b"\n"))
        os.write(write_fd, _FINISHED)
    finally:
        os._exit(0)
