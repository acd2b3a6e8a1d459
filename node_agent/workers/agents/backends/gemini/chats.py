"""Finding Gemini CLI's transcripts: `.gemini/tmp/PROJECT/chats/session-TIME-ID.jsonl`."""

import glob
import os
from contextlib import suppress

from node_agent.system.store import beneath
from node_agent.workers.agents.backends.base import Conversation
from node_agent.workers.agents.backends.gemini import history
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.plan import AgentPlan

_PATH_BYTES = 4096


def find(users_directory: str, plan: AgentPlan, since: float) -> Conversation | None:
    """Return the conversation that was written last in the worker's tree, since that time."""
    for marker in glob.iglob(f"{glob.escape(users_directory)}/tmp/*/.project_root"):
        with suppress(OSError, ValueError):
            project = beneath.read_untrusted(marker, _PATH_BYTES).strip()
            if os.path.samefile(project, plan.workspace.worktree):
                return _latest(f"{os.path.dirname(marker)}/chats", since, plan.conversation)
    return None


def after(transcript: str | None) -> Conversation | None:
    """Return a conversation in the same tree that was written later than this one."""
    with suppress(OSError):
        if transcript:
            return _latest(os.path.dirname(transcript), os.stat(transcript).st_mtime)
    return None


def _latest(directory: str, since: float, wanted_id: str | None = None) -> Conversation | None:
    paths = glob.glob(f"{glob.escape(directory)}/session-*.jsonl")
    for modified, path in sorted(((os.lstat(p).st_mtime, p) for p in paths), reverse=True):
        with suppress(StopIteration, *lines.UNKNOWN_SHAPE):
            if modified > since:
                first_line, _ = next(lines.forwards(path))
                found = str((lines.decode(first_line or b"") or {})["sessionId"])
                # A resume also leaves an empty file with that id.
                if wanted_id is None or (found == wanted_id and history.has_reply(path)):
                    return Conversation(found, path)
    return None
