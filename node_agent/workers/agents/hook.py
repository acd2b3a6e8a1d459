"""What the agent runs: `event DIR PID` for each hook, and `edit DIR FILE` as its editor.

This runs with the agent's rights, so it touches none of the job's records. It sends each request to
the supervisor, through the socket in DIR, and waits until the supervisor has acted on it.
"""

import os
import socket
import sys

SOCKET = "socket"
# A request is one of these words, an argument, a newline and a body.
EVENT, EDIT, WRITTEN = b"event", b"edit", b"written"
# The first byte of the reply to EDIT: the text to write follows; or leave the file as it is.
REPLACE, LEAVE = b"R", b"L"
# The editor's exit code when it was a person who asked for it.
NOT_OURS = 3
# Longer than the supervisor holds a tool back, and shorter than the agents allow a hook.
_REPLY_SECONDS = 50


def main(arguments: list[str]) -> None:
    """Run one hook or edit. The calling script discards its output and a hook's exit code."""
    role, directory, argument = arguments
    if role == "edit":
        sys.exit(0 if _edit(directory, os.path.abspath(argument)) else NOT_OURS)
    _ask(directory, EVENT + b" " + argument.encode(), sys.stdin.buffer.read())


def _edit(directory: str, path: str) -> bool:
    """Write the waiting message to `path`. Return False if we did not ask for an editor."""
    try:
        with open(path, "rb") as box:
            reply = _ask(directory, EDIT, box.read())
    except OSError:  # A person may be opening a new file. The input box's file always exists.
        return False
    if not reply.startswith(REPLACE):
        return reply == LEAVE
    with open(path, "wb") as box:
        box.write(reply.removeprefix(REPLACE))
    _ask(directory, WRITTEN, b"")
    return True


def _ask(directory: str, header: bytes, body: bytes) -> bytes:
    os.chdir(directory)  # A socket's address holds only about 100 bytes, so it is relative.
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_REPLY_SECONDS)
        connection.connect(SOCKET)
        connection.sendall(header + b"\n" + body)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as reply:
            return reply.read()
