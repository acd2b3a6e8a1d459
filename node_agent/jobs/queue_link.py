"""How other processes reach the one that advances the queue: a named pipe, and notes of job ends.

The pipe has a reader exactly while that process lives, so opening it also tells if it is there.
"""

import os
from contextlib import suppress

from node_agent.system.store import durable, host

# The start of the operation id of every job that the queue starts.
OPERATION_PREFIX = "queue:"


class EndNote(durable.Record):
    """How a queued job ended. It outlasts a `gc` by release 0.1, which knows of no queue."""

    job_id: str
    state: str
    has_hidden_failure: bool


def batch_id_in(operation_id: str) -> str | None:
    """Return the id of the batch that started a job under this operation id, if one did."""
    if not operation_id.startswith(OPERATION_PREFIX):
        return None
    return operation_id.removeprefix(OPERATION_PREFIX).partition(".")[0]


def directory() -> str:
    return f"{host.state_dir()}/queue"


def pipe_path() -> str:
    return f"{directory()}/wake"


def has_process() -> bool:
    try:
        os.close(os.open(pipe_path(), os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def wake(changed_batch_id: str = "") -> bool:
    """Make the queue's process look again. Return False if there is no such process."""
    try:
        fd = os.open(pipe_path(), os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        with suppress(BlockingIOError):  # The pipe is full, so its reader will reload everything.
            os.write(fd, f"{changed_batch_id}\n".encode())
    except BrokenPipeError:
        return False
    finally:
        os.close(fd)
    return True


def leave_end_note(operation_id: str, note: EndNote) -> None:
    if operation_id.startswith(OPERATION_PREFIX):
        with suppress(OSError):
            durable.write_json(_note_path(operation_id), note, sync=False)


def read_end_note(operation_id: str) -> EndNote | None:
    return durable.read_if_intact(_note_path(operation_id), EndNote)


def remove_end_note(operation_id: str) -> None:
    durable.remove_file(_note_path(operation_id))


def remove_end_notes_of(batch_id: str) -> None:
    for name in durable.list_directory(f"{directory()}/ends"):
        if name.startswith(f"{batch_id}."):
            durable.remove_file(f"{directory()}/ends/{name}")


def _note_path(operation_id: str) -> str:
    return f"{directory()}/ends/{operation_id.removeprefix(OPERATION_PREFIX)}.json"
