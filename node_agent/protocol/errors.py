"""The error type and the general codes. Each area declares its own codes beside its messages."""

import errno
from typing import Any

_MAX_MESSAGE_CHARS = 6000
_KEPT_CHARS = 300


class Exit:
    """Exit statuses of both command lines."""

    OK = 0
    REFUSED = 1
    NEEDS_ATTENTION = 2
    PRECONDITION = 3
    FULL = 4
    USAGE = 64
    UNREACHABLE = 65
    UNCERTAIN = 70
    PM_FULL = 75
    TIMEOUT = 124


class OrcaError(Exception):
    """A failure with a stable `code`, what happened, and a `hint` at what to do."""

    def __init__(
        self,
        code: str,
        exit_code: int,
        message: str,
        hint: str = "",
        details: dict[str, Any] | None = None,
    ) -> None:
        message, hint = _shortened(message), _shortened(hint)
        super().__init__(code, exit_code, message, hint, details)
        self.code = code
        self.exit_code = exit_code
        self.message = message
        self.hint = hint
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def _shortened(text: str) -> str:
    """Cut the middle out of a message so long that it must be echoing a huge input."""
    if len(text) <= _MAX_MESSAGE_CHARS:
        return text
    left_out = len(text) - 2 * _KEPT_CHARS
    return f"{text[:_KEPT_CHARS]} … ({left_out:,} characters left out) … {text[-_KEPT_CHARS:]}"


class Code:
    """One kind of failure. Calling it makes the exception; the docs list every instance."""

    def __init__(self, name: str, exit_code: int, meaning: str) -> None:
        self.name = name
        self.exit_code = exit_code
        self.meaning = meaning

    def __call__(self, message: str, hint: str = "", **details: Any) -> OrcaError:
        return OrcaError(self.name, self.exit_code, message, hint, details)

    def matches(self, error: BaseException) -> bool:
        return isinstance(error, OrcaError) and error.code == self.name


USAGE = Code("USAGE", Exit.USAGE, "A flag or an argument is wrong.")
BAD_CONFIG = Code("BAD_CONFIG", Exit.USAGE, "A config, policy or provider file is not valid.")
BAD_REQUEST = Code("BAD_REQUEST", Exit.USAGE, "The node did not understand a request.")
TOO_LARGE = Code("TOO_LARGE", Exit.USAGE, "The input is past a stated limit.")
NOT_FOUND = Code("NOT_FOUND", Exit.REFUSED, "There is no such file or directory.")
OS_ERROR = Code("OS_ERROR", Exit.REFUSED, "A system call failed: permissions, or a full disk.")
LOCK_BUSY = Code("LOCK_BUSY", Exit.REFUSED, "Another process held a lock for too long.")
TOOL_MISSING = Code("TOOL_MISSING", Exit.PRECONDITION, "A program that is needed is not there.")
TOOL_FAILED = Code("TOOL_FAILED", Exit.PRECONDITION, "tmux, git or the login shell failed or hung.")
STATE_UNREADABLE = Code(
    "STATE_UNREADABLE", Exit.PRECONDITION, "A stored record is damaged, or from a later release."
)
PYTHON_UNAVAILABLE = Code(
    "REMOTE_NODE_PYTHON_UNAVAILABLE", Exit.PRECONDITION, "The node has no CPython 3.10 or later."
)
BUILD_FAILED = Code(
    "BUILD_FAILED", Exit.PRECONDITION, "The program for the node could not be built."
)
INSTALL_FAILED = Code(
    "INSTALL_FAILED", Exit.PRECONDITION, "The program for the node could not be installed there."
)
BUILD_MISMATCH = Code(
    "REMOTE_NODE_SKILL_VERSION_MISMATCH",
    Exit.PRECONDITION,
    "orca-fleet's program on the node is missing, damaged or of another version.",
)
UNREACHABLE = Code(
    "REMOTE_NODE_UNREACHABLE", Exit.UNREACHABLE, "The node did not answer. Nothing was changed."
)
REPLY_LOST = Code(
    "REPLY_LOST",
    Exit.UNCERTAIN,
    "The connection failed after the request was sent, so it may or may not have been done.",
)
INTERNAL = Code("INTERNAL", Exit.UNCERTAIN, "A bug in orca-fleet itself.")
CHILD_KILLED = Code(
    "CHILD_KILLED", Exit.UNCERTAIN, "Something killed the node's process for this command."
)
TIMED_OUT = Code("TIMED_OUT", Exit.TIMEOUT, "The time allowed ran out.")


_machine = "this machine"


def name_this_machine(name: str) -> None:
    """Set the name that error messages use for this machine: the one that the user knows."""
    global _machine
    _machine = name


def this_machine() -> str:
    return _machine


def from_os_error(error: OSError) -> OrcaError:
    reason, path = error.strerror or str(error), error.filename
    if error.errno == errno.ENAMETOOLONG and path:
        path = f"{str(path)[:60]}…"
        reason += " (the limits are 255 bytes for a name and 4,096 for a path)"
    message = f"{path}: {reason}" if path else reason
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return OS_ERROR(f"{message}, on {_machine}", "Free some space there, and try again.")
    return (NOT_FOUND if isinstance(error, FileNotFoundError) else OS_ERROR)(message)
