"""Finding and reading Codex's transcript, which it calls a rollout."""

import glob
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from node_agent.system.store import paths
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.transcript import (
    Accepted,
    Blocked,
    Event,
    Failed,
    Replied,
    TurnEnded,
)

_DAY_SECONDS = 86400


def named(env: Mapping[str, str], conversation: str) -> str | None:
    return next(glob.iglob(f"{_sessions(env)}/*/*/*/rollout-*{conversation}.jsonl"), None)


def conversation_in(env: Mapping[str, str], worktree: str, since: float) -> str | None:
    """The id of the conversation that Codex has begun in `worktree` since that time."""
    # Its directories are named by the date in the agent's own time zone.
    times = (time.gmtime(time.time() + days * _DAY_SECONDS) for days in (-1, 0, 1))
    for day in (time.strftime("%Y/%m/%d", at) for at in times):
        for path in sorted(glob.glob(f"{_sessions(env)}/{day}/rollout-*.jsonl")):
            with suppress(OSError, StopIteration, ValueError, LookupError, TypeError):
                if os.stat(path).st_mtime < since:
                    continue
                meta = json.loads(next(lines.forwards(path))[0] or b"")["payload"]
                if os.path.samefile(meta["cwd"], worktree) and not meta.get("parent_thread_id"):
                    return str(meta["id"])
    return None


def _sessions(env: Mapping[str, str]) -> str:
    return glob.escape(env.get("CODEX_HOME") or f"{paths.home()}/.codex") + "/sessions"


class Parser:
    """A blocked message leaves no line of its own: its turn completes with no message in it."""

    def __init__(self) -> None:
        self._turn_with_message: str | None = None

    def __call__(self, entry: dict[str, Any], at: float) -> list[Event]:
        if entry["type"] != "event_msg":
            return []
        event = entry["payload"]
        kind, turn = event["type"], event["turn_id"]
        if kind == "item_completed" and event["item"]["type"] == "UserMessage":
            self._turn_with_message = turn
            text = "\n".join(part.get("text", "") for part in event["item"]["content"])
            return [Accepted(text, at, turn)]
        if kind not in ("task_complete", "turn_aborted"):
            return []
        if error := event.get("error"):
            return [Failed(str(error.get("codex_error_info")), error["message"], turn)]
        if reply := event.get("last_agent_message"):
            return [Replied(reply), TurnEnded(turn)]
        if kind == "task_complete" and turn != self._turn_with_message:
            return [Blocked(at, turn=turn), TurnEnded(turn)]
        return [TurnEnded(turn)]
