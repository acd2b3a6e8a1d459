"""A message on its way into an agent's input box, by way of the agent's "open in editor" key.

A paste would be simpler, but Claude Code turns its tabs into spaces and marks it as quoted, and a
dialog takes it as an answer. The editor that we give the agent writes the exact text, and its
having been run proves that the input box had the keyboard.
"""

import os
import re
import time
from contextlib import suppress

from node_agent.jobs.registry import Job
from node_agent.system.store import disk, durable

_WAITING, _TAKEN, _DONE = "agent-outbox", "agent-outbox.taken", "agent-outbox.done"
_DRAFT = "agent-draft.txt"
# For so long after we gave up, a request for the editor may still be the key that we pressed.
_LATE_SECONDS = 30


def typing_lock(job: Job) -> str:
    return job.path("agent-typing.lock")


def typing_flag(job: Job) -> str:
    """Return the file that exists while we type, which a hook's shell tests without Python."""
    return job.path("agent-typing")


def fingerprint(text: str) -> str:
    """Hash a text's letters, which stay the same when an agent trims spaces and invisibles."""
    import hashlib

    return hashlib.sha256(re.sub(r"\W+", "", text).encode()).hexdigest()[:32]


def offer(job: Job, text: str) -> None:
    durable.remove_file(job.path(_DONE))
    durable.write_file(job.path(_WAITING), text.encode(), sync=False)


def is_taken(job: Job) -> bool:
    return job.has(_DONE)


def withdraw(job: Job) -> bool:
    """Take the message back. Return False if the editor has got to it first."""
    withdrawn = durable.remove_file(job.path(_WAITING))
    if withdrawn:
        durable.write_file(job.path(_TAKEN), b"", sync=False)
    return withdrawn


def take(job: Job, draft: bytes) -> bytes | None:
    """Hand the waiting message to the editor, and save the `draft` that it will replace."""
    try:
        disk.rename(job.path(_WAITING), job.path(_TAKEN))
    except FileNotFoundError:
        return None
    if draft := draft.strip():
        durable.write_file(job.path(_DRAFT), draft, sync=False)
    with open(job.path(_TAKEN), "rb") as message:
        return message.read()


def was_just_offered(job: Job) -> bool:
    """Return whether a request for the editor may come from a key that we pressed earlier."""
    with suppress(FileNotFoundError):
        return time.time() - os.stat(job.path(_TAKEN)).st_mtime < _LATE_SECONDS
    return False


def mark_written(job: Job) -> None:
    durable.write_file(job.path(_DONE), b"", sync=False)
