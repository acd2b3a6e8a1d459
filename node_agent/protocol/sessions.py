"""SESSIONS, the one way to name many jobs and workers: names, job ids and globs."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import TOO_LARGE, USAGE, OrcaError
from node_agent.protocol.frames import Request
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS, Stopped, check_session

MAX_SESSIONS = 1000
# How many jobs a node stops at the same time. Each takes a thread and a few descriptors.
STOPPED_TOGETHER = 32

# One name, job id or glob, or several.
Sessions = str | Sequence[str]
# What a glob stands for. `recent`: whatever runs, waits, awaits cleanup or ended in the last week.
# `open_workers`: the workers that are not cleaned up. `workers`: those, and the recent ones too.
# `unsuccessful`: the recent jobs that failed or were stopped.
Scope = Literal["recent", "unsuccessful", "open_workers", "workers"]


def is_glob(word: str) -> bool:
    return any(character in word for character in "*?[")


def as_list(sessions: Sessions | None) -> list[str]:
    """Return the names, job ids and globs in order, each once."""
    return [sessions] if isinstance(sessions, str) else list(dict.fromkeys(sessions or ()))


def only_name(sessions: Sessions | None) -> str | None:
    """Return the name or job id if that is all that was given, and otherwise None."""
    words = as_list(sessions)
    return words[0] if len(words) == 1 and not is_glob(words[0]) else None


def check_sessions(words: Sequence[str]) -> None:
    if len(words) > MAX_SESSIONS:
        raise TOO_LARGE(
            f"{len(words)} sessions were named; the limit is {MAX_SESSIONS}",
            "Use a glob, such as 'sw-*'.",
        )
    for word in words:
        if not is_glob(word):
            check_session(word, new=False)
        elif not re.fullmatch(r"(?:[\w.*?-]|\[!?[\w.-]+\])+", word, re.ASCII) or len(word) > 200:
            raise USAGE(
                f"{word[:100]!r} is not a glob of sessions",
                "A glob has a name's characters, and *, ?, [a-z] or [!a-z].",
            )


class Patterns:
    """Tests jobs against names, job ids and globs. A glob matches names, and never job ids."""

    def __init__(self, words: Iterable[str]) -> None:
        self.names = set(words)
        self.globs = set(filter(is_glob, self.names))
        self.names -= self.globs

    def cover(self, session: str, job_id: str = "") -> bool:
        return self.name(session, job_id) or any(fnmatchcase(session, g) for g in self.globs)

    def name(self, session: str, job_id: str = "") -> bool:
        """Return whether the job is named outright."""
        return session in self.names or job_id in self.names


class SessionFailure(Struct, kw_only=True):
    """Why one session, glob or node was left out. The others went on."""

    session: str
    node: str | None = None
    code: str
    exit_code: int
    message: str
    hint: str = ""

    @classmethod
    def of(cls, session: str, node: str | None, error: OrcaError) -> "SessionFailure":
        return cls(
            session=session,
            node=node,
            code=error.code,
            exit_code=error.exit_code,
            message=error.message,
            hint=error.hint,
        )

    def error(self) -> OrcaError:
        return OrcaError(self.code, self.exit_code, self.message, self.hint)


class Matched(Struct):
    """A session that a glob stands for. `is_active`: `stop` would have something to end."""

    session: str
    job_id: str
    is_active: bool
    is_unsuccessful: bool = False


class MatchGlobs(Request[list[Matched]], tag="sessions.match"):
    """List the sessions that these globs stand for, in order of name. remote-fleet's never do."""

    read_only = True

    globs: Annotated[list[str], Meta(max_length=MAX_SESSIONS)]
    scope: Scope


class StoppedMany(Struct):
    stopped: list[Stopped]
    failures: list[SessionFailure]


class StopMany(Request[StoppedMany], tag="sessions.stop"):
    """Stop these names and job ids side by side, so that they share the grace period."""

    sessions: list[str]
    grace_seconds: Annotated[float, Meta(ge=0, le=86400)] = DEFAULT_GRACE_SECONDS
    signal: str = "TERM"

    def deadline_seconds(self) -> float:
        return (self.grace_seconds + 120) * (len(self.sessions) // STOPPED_TOGETHER + 1)


def natural_order(name: str) -> list[str]:
    """Return a sort key that puts `sw-2` before `sw-10`."""
    return [part.zfill(80) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
