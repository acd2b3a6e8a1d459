"""What `wait --any` with no names has shown, so that it does not show it again."""

from contextlib import suppress

from node_agent.protocol.errors import OrcaError
from node_agent.system.store import durable, locks, paths

_KEPT_MARKS = 5000
_LOCK_SECONDS = 10


class Shown(durable.Record):
    """Without it, the next wait merely shows again all that still needs you."""

    is_cache = True

    # How far the fleet's events have been read.
    cursor: str | None = None
    # By job id, oldest first.
    marks: dict[str, str] = {}


def read() -> Shown:
    return durable.read_if_intact(_path(), Shown) or Shown()


def add(marks: dict[str, str], cursor: str | None) -> None:
    with suppress(OSError, OrcaError), locks.locked(f"{_path()}.lock", _LOCK_SECONDS):
        older = [pair for pair in read().marks.items() if pair[0] not in marks]
        kept = dict([*older, *marks.items()][-_KEPT_MARKS:])
        durable.write_json(_path(), Shown(cursor, kept), sync=False)


def _path() -> str:
    return f"{paths.pm_state_dir()}/shown.json"
