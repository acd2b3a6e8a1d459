"""Making text fit to leave the node: one short, inert line with no secret in it."""

import re
from collections.abc import Iterable

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system.store.text import printable
from node_agent.workers.agents import secrets

MAX_CHARACTERS = 300
# More than any key, so that one which the first cut splits lies beyond the second.
_SCANNED_CHARACTERS = 20_000
_CREDENTIAL = r"(?i)(?:\b(?:bearer|basic)|--[\w-]*(?:key|token|secret|password))[ =]+([^\s\"']+)"


def one_line(text: str, worker: Job | None = None, keys: Iterable[str] = ()) -> str:
    """Hide `keys`, those of `worker` and whatever looks like a key, and then cut the text."""
    text = printable(text[:_SCANNED_CHARACTERS])
    if worker:
        from node_agent.workers.agents.key_mask import KeyMask

        try:
            text = KeyMask.for_jobs([worker], NodeSettings()).hide(text)
        except OrcaError:
            return "(its text is left out, because the record of its keys cannot be read)"
    likely = [*secrets.keys_in_text(text), *re.findall(_CREDENTIAL, text)]
    line = " ".join(secrets.hide(secrets.longest_first([*keys, *likely]), text).split())
    return line if len(line) <= MAX_CHARACTERS else f"{line[: MAX_CHARACTERS - 1]}…"
