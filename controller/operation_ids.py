"""Ids that make a repeated command the same operation, until its answer has been heard.

An id is in its file's name, where damage to the file cannot reach it.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct

from node_agent.protocol import identity
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.protocol.limits import check_limits
from node_agent.system import durable, paths

# The one failure that is about the id itself.
_ID_TAKEN = "PATCH_ID_TAKEN"


@contextmanager
def operation_id(node: str, command: object, once_shown: ExitStack | None) -> Iterator[str]:
    """An id for `command` (anything msgspec can encode), saved before it is sent.

    It is kept for the next try if the block is interrupted, or ends with the outcome unknown.
    After an answer it is forgotten: when `once_shown` closes, or without that at once.
    """
    if isinstance(command, Struct):
        check_limits(command)
    prefix = f"{identity.digest((node, command))[:32]}."
    directory = f"{paths.pm_state_dir()}/operations"
    earlier = [name for name in durable.list_directory(directory) if name.startswith(prefix)]
    name = min(earlier, default=f"{prefix}{os.urandom(12).hex()}.json")
    path = f"{directory}/{name}"
    if not earlier:
        durable.write_json(path, durable.Record())
    try:
        yield name.split(".")[1]
    except OrcaError as error:
        # That this try failed, on a full disk perhaps, says nothing of an earlier one.
        if error.code == _ID_TAKEN or not (earlier or error.exit_code == Exit.UNCERTAIN):
            _forget(path)
        raise
    if once_shown:
        once_shown.callback(_forget, path)
    else:
        _forget(path)


def _forget(path: str) -> None:
    with suppress(OSError):  # The next same command is then answered as a repeat, and says so.
        durable.remove_file(path)
