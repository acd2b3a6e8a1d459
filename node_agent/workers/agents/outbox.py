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

# The editor's exit code when it was a person who asked for it.
NOT_OURS = 3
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


def serve(job: Job, target: str) -> bool:
    """Be the editor of `target`. False if nothing that we did asked for one."""
    try:
        disk.rename(job.path(_WAITING), job.path(_TAKEN))
    except FileNotFoundError:
        with suppress(FileNotFoundError):
            return time.time() - os.stat(job.path(_TAKEN)).st_mtime < _LATE_SECONDS
        return False
    with open(job.path(_TAKEN), "rb") as message, open(disk.open_in_place(target), "rb") as box:
        if draft := box.read().strip():
            durable.write_file(job.path(_DRAFT), draft, sync=False)
        disk.truncate(box.fileno(), 0)
        os.lseek(box.fileno(), 0, os.SEEK_SET)
        disk.write(box.fileno(), message.read())
    durable.write_file(job.path(_DONE), b"", sync=False)
    return True
