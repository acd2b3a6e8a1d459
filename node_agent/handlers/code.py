"""Receiving the snapshot of `launch --code`."""

import os
from contextlib import closing

from node_agent.jobs import snapshots
from node_agent.protocol.code import NO_SNAPSHOT, Missing, Store
from node_agent.protocol.frames import Data
from node_agent.protocol.transfer import FAILED, CopyEntry, Want
from node_agent.system.context import Context
from node_agent.system.copying.destination import Receiver
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text


def missing(request: Missing, _context: Context) -> list[str]:
    sizes = request.sizes
    return [sha256 for sha256 in sizes if not snapshots.has_content(sha256, sizes[sha256])]


def store(request: Store, context: Context) -> None:
    # Each content joins the store as it arrives, so a repeat sends only the rest.
    incoming = f"{snapshots.incoming_dir()}/{os.urandom(8).hex()}"
    durable.make_directories(incoming)
    try:
        for file in request.sent:
            want = Want(CopyEntry(b"content", "file", 0o400, file.size, 0))
            with closing(Receiver(os.fsencode(incoming), [want], overwrite=True)) as receiver:
                while receiver.entry:
                    if isinstance(frame := context.peer.receive(timeout=60), Data):
                        if frame.stream == FAILED:
                            raise snapshots.changed_while_sent(file)
                        receiver.take(frame)
            for failure in receiver.result.failed:
                raise NO_SNAPSHOT(
                    f"{path_as_text(file.path)} could not be stored: {failure.reason}",
                    "Fix that, and repeat the command.",
                )
            snapshots.add_content(f"{incoming}/content", file)
    finally:
        durable.remove_tree(incoming)
    snapshots.add(request.snapshot)
