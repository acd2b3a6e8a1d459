"""Reading the lines of Claude Code's transcript."""

import re
from typing import Any

from node_agent.workers.agents.transcript import Accepted, Blocked, Event, Failed, Replied

# Claude Code records these in the user's name, but they start no turn.
_NOTICE = r"\[Request interrupted|<(?:command-|local-command|bash-)"
_BLOCKED = "UserPromptSubmit operation blocked by hook:"


def parse(entry: dict[str, Any], at: float) -> list[Event]:
    kind = entry["type"]
    if entry.get("isSidechain") or entry.get("isMeta") or entry.get("isCompactSummary"):
        return []
    if kind == "user":
        text = _text(entry["message"]["content"])
        return [Accepted(text, at)] if text and not re.match(_NOTICE, text) else []
    if kind == "attachment" and entry["attachment"]["type"] == "queued_command":
        return [Accepted(_text(entry["attachment"]["prompt"]), at)]
    if kind == "assistant" and (text := _text(entry["message"]["content"])):
        is_error = entry.get("isApiErrorMessage")
        return [Failed(str(entry.get("error")), text) if is_error else Replied(text)]
    if kind == "system" and entry.get("content", "").startswith(_BLOCKED):
        reason, _, text = entry["content"].removeprefix(_BLOCKED).partition("Original prompt:")
        return [Blocked(at, reason=reason.strip(), text=text)]
    return []


def _text(content: str | list[dict[str, Any]]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")
