"""Reading a receipt from a file, which is how the dispatch scripts give one to a node."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from node_agent.protocol.errors import USAGE
from node_agent.system.store import durable
from node_agent.system.store.regular import open_regular
from node_agent.workers.admission import receipts

_MAX_BYTES = 64 << 10


def read(path: str) -> bytes:
    try:
        with open(open_regular(path), "rb") as file:
            return file.read(_MAX_BYTES)
    except OSError as error:
        raise USAGE(
            f"the receipt {path} cannot be read: {error.strerror}",
            "Correct --remote-dispatch-receipt.",
        ) from error


@contextmanager
def marking_consumed(path: str, presented: bytes) -> Iterator[None]:
    """If the block consumes the receipt, mark its file too: that is all that the scripts read."""
    try:
        yield
    finally:
        consumed_at = receipts.consumed_at(receipts.parse(presented))
        if consumed_at is not None:
            marked = json.loads(presented) | {"consumed_at_epoch": consumed_at}
            with suppress(OSError):  # This node remembers the nonce in any case.
                durable.write_file(path, json.dumps(marked).encode(), mode=0o400)
