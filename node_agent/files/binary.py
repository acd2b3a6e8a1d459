"""Telling text from binary files as git does: by a NUL near the start."""

import codecs

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.files import BINARY_FILE
from node_agent.system.store.text import path_as_text

PROBE_BYTES = 8000


def why_not_text(data: bytes) -> str | None:
    """Return why a file that starts with `data` is not text, or None if it is text."""
    if data.find(b"\0", 0, PROBE_BYTES) < 0:
        return None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "is UTF-16, which counts as a binary file"
    return "is a binary file"


def refusal(path: str, reason: str) -> OrcaError:
    return BINARY_FILE(f"{path_as_text(path)} {reason}", "Fetch it with `orca-ctl pull`.")
