"""The ids of commands whose answer nobody has seen. Repeating such a command reuses its id.

Each id is a file named `<command's digest>.<id>.<verb>.<session's digest>.<node>.json`, so that
damage to the file's content loses nothing. Release 0.1 reads and writes only the first two parts.

A new worker's id is kept in its ledger entry instead, under the same rules. That entry holds the
worker's name and slot, and the id must go when they do: after a cleanup, the same spawn is new.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from msgspec import Struct

from node_agent.protocol import identity
from node_agent.protocol.errors import REPLY_LOST, UNREACHABLE, Exit, OrcaError
from node_agent.protocol.limits import check_limits
from node_agent.system.store import durable, paths

# Counted from the latest try. Less than a day, so that a daily job is never taken for yesterday's.
LIFETIME_SECONDS = 20 * 3600

# The one failure that is about the id itself.
_ID_TAKEN = "PATCH_ID_TAKEN"


class Topic(NamedTuple):
    """What a command does, and to which session. A later command on one topic retires its id."""

    verb: str
    session: str


@contextmanager
def operation_id(
    node: str, command: object, once_shown: ExitStack | None, topic: Topic | None = None
) -> Iterator[str]:
    """Yield the id for `command` (a request or a tuple), saved before it is sent.

    It is kept for the next try if the block is interrupted, or ends with the outcome unknown.
    After an answer it is forgotten: when `once_shown` closes, or without that at once.
    """
    if isinstance(command, Struct):
        check_limits(command)
    prefix = f"{identity.digest((node, command))[:32]}."
    suffix = f".{topic.verb}{_suffix(topic.session, node)}" if topic else ".json"
    saved = _unexpired()
    earlier = [name for name in saved if name.startswith(prefix)]
    name = min(earlier, default=f"{prefix}{os.urandom(12).hex()}{suffix}")
    if earlier:
        with suppress(OSError):
            os.utime(f"{_directory()}/{name}")
    else:
        durable.write_json(f"{_directory()}/{name}", durable.Record())
    try:
        with repeating(node, unanswered=bool(earlier)):
            yield name.split(".")[1]
    except OrcaError as error:
        # That this try failed, on a full disk perhaps, says nothing of an earlier one.
        if error.code == _ID_TAKEN or not (earlier or error.exit_code == Exit.UNCERTAIN):
            _forget(name)
        raise
    for other in saved if topic else []:
        if other.endswith(suffix) and other != name:
            _forget(other)
    if once_shown:
        once_shown.callback(_forget, name)
    else:
        _forget(name)


@contextmanager
def repeating(node: str, *, unanswered: bool, effect: str = "taken effect") -> Iterator[None]:
    """Turn UNREACHABLE into REPLY_LOST if an earlier try of this command went `unanswered`.

    UNREACHABLE promises that nothing was done, and the earlier try may have done it all.
    """
    try:
        yield
    except OrcaError as error:
        if unanswered and UNREACHABLE.matches(error):
            raise REPLY_LOST(
                f"{error.message}; an earlier try may have {effect} there",
                f"Repeat the command when {node} is back. {error.hint}",
            ) from error
        raise


def retire(node: str, session: str) -> None:
    """Forget every id of a session, so that the next command to it is a new one."""
    for name in _unexpired():
        if name.endswith(_suffix(session, node)):
            _forget(name)


def retire_id(saved_id: str) -> None:
    for name in _unexpired():
        if f".{saved_id}." in name:
            _forget(name)


def unanswered_node(topic: Topic) -> str | None:
    """Return a node to which a command on this topic went, and whose answer was never seen."""
    marker = f".{topic.verb}.{_session_digest(topic.session)}."
    names = (name.removesuffix(".json") for name in _unexpired() if marker in name)
    return next((name.partition(marker)[2] for name in names), None)


def has_expired(last_tried_at: float) -> bool:
    return time.time() - last_tried_at > LIFETIME_SECONDS


def _unexpired() -> list[str]:
    """List the saved ids, and remove those that have expired."""
    names = []
    for name in sorted(durable.list_directory(_directory())):
        with suppress(FileNotFoundError):
            if has_expired(os.stat(f"{_directory()}/{name}").st_mtime):
                _forget(name)
            else:
                names.append(name)
    return names


def _suffix(session: str, node: str) -> str:
    return f".{_session_digest(session)}.{node}.json"


def _session_digest(session: str) -> str:
    return identity.digest(session)[:16]


def _forget(name: str) -> None:
    with suppress(OSError):  # The next same command is then answered as a repeat, and says so.
        durable.remove_file(f"{_directory()}/{name}")


def _directory() -> str:
    return f"{paths.pm_state_dir()}/operations"
