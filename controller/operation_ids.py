"""Ids that make a repeated command the same operation, until the node has answered it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from node_agent.protocol.errors import Exit, OrcaError
from node_agent.system import durable, paths


class _Unanswered(durable.Record):
    operation_id: str


def directory() -> str:
    return f"{paths.pm_state_dir()}/operations"


@contextmanager
def operation_id(node: str, command: object) -> Iterator[str]:
    """An id for `command` (anything msgspec can encode), saved before it is sent.

    It is kept for the next try if the block is interrupted, or ends with the outcome unknown.
    """
    digest = hashlib.sha256(msgspec.msgpack.encode((node, command), order="deterministic"))
    path = f"{directory()}/{digest.hexdigest()[:32]}.json"
    earlier = None
    with suppress(OrcaError):  # A damaged id can only be replaced.
        earlier = durable.read_record(path, _Unanswered)
    saved = earlier or _Unanswered(os.urandom(12).hex())
    if earlier is None:
        durable.write_json(path, saved)
    try:
        yield saved.operation_id
    except OrcaError as error:
        # Failing to reach the node now says nothing of an earlier try.
        unsettled = (Exit.UNREACHABLE, Exit.PRECONDITION, Exit.TIMEOUT) if earlier else ()
        if error.exit_code not in (Exit.UNCERTAIN, *unsettled):
            durable.remove_file(path)
        raise
    durable.remove_file(path)
