"""How many spawns in a row have found a node unreachable. Any contact with it ends the count."""

from contextlib import suppress

from node_agent.system.store import durable, paths

LIMIT = 3


class _Outage(durable.Record):
    is_cache = True

    misses: int = 0


def misses(node: str) -> int:
    return (durable.read_if_intact(_path(node), _Outage) or _Outage()).misses


def note_miss(node: str) -> int:
    count = misses(node) + 1
    with suppress(OSError):
        durable.write_json(_path(node), _Outage(count), sync=False)
    return count


def note_contact(node: str) -> None:
    with suppress(OSError, durable.LaterVersionError):
        durable.refuse_later_version(_path(node), _Outage)
        durable.remove_file(_path(node))


def _path(node: str) -> str:
    return f"{paths.pm_state_dir()}/unreachable/{node}.json"
