"""What lies in `<log>.orca/`, beside the supervisor's meta.json."""

from node_agent.system.durable import Record, list_directory


class RingState(Record):
    """The log as it was when the ring was written. If it differs now, the ring is stale."""

    is_cache = True

    inode: int
    size: int
    mtime_ns: int
    seconds_per_step: float | None = None


def directory(log_path: str) -> str:
    return f"{log_path}.orca"


def ring_path(log_path: str) -> str:
    return f"{directory(log_path)}/tail.ring"


def ring_state_path(log_path: str) -> str:
    return f"{directory(log_path)}/ring-state.json"


def events_path(log_path: str) -> str:
    return f"{directory(log_path)}/events.ndjson"


def archive_path(log_path: str, number: int) -> str:
    return f"{directory(log_path)}/events-{number:04}.ndjson.gz"


def archive_numbers(log_path: str) -> list[int]:
    """The rotated files of events, oldest first."""
    names = list_directory(directory(log_path))
    numbers = (name.removeprefix("events-").removesuffix(".ndjson.gz") for name in names)
    return sorted(int(number) for number in numbers if number.isdecimal())
