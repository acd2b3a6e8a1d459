"""Reading Gemini CLI's transcript.

It writes a reply again whenever that changes: first with its text, then with its tool calls as
`scheduled`, then with their outcomes. The results also follow in a line of the user's.
"""

import glob
import os
import re
from contextlib import suppress

from node_agent.jobs.registry import Job
from node_agent.protocol.review import Tokens, TranscriptEntry
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.history.format import (
    ConversationUsage,
    HistoryFormat,
    Responses,
    describe_arguments,
    text_of,
)
from node_agent.workers.agents.history.lines import Record
from node_agent.workers.agents.transcript import Accepted, Event, Failed, Replied

_INJECTED = ("<session_context>", "<hook_context>")
_API_ERROR = "[API Error"
_STATUS = r'"code": ?(\d{3})|\b(40[13]|429)\b'
# The Gemini API answers 400 to a key that it does not know.
_BAD_KEY = r"API[ _]key[ _](not valid|invalid|expired)"


def parse(record: Record, at: float) -> list[Event]:
    kind = record["type"]
    if kind == "user" and (typed := _typed(record)):
        return [Accepted(typed, at)]
    if kind == "gemini" and not record.get("toolCalls") and (reply := text_of(record["content"])):
        return [Replied(reply)]
    if kind == "error" and (message := text_of(record["content"])).startswith(_API_ERROR):
        return [Failed(_kind_of(message), message)]
    return []


def has_reply(transcript: str) -> bool:
    """Return whether the model has ever answered. Gemini CLI forgets a message that got none."""
    with suppress(OSError):
        records = lines.records_with(transcript, b'"gemini"')
        return any(record.get("type") == "gemini" for record in records)
    return False


class GeminiHistory(HistoryFormat):
    def entries(self, record: Record) -> list[TranscriptEntry]:
        kind, at = record["type"], record["timestamp"]
        if kind == "user":
            typed = _typed(record)
            return [TranscriptEntry("user", typed, at)] if typed else _results(record, at)
        if calls := record.get("toolCalls"):
            is_first_time = all(call["status"] == "scheduled" for call in calls)
            return [_call(call, at) for call in calls] if is_first_time else []
        text = text_of(record["content"])
        if kind == "gemini":
            return [TranscriptEntry("agent", text, at)] if text else []
        return [TranscriptEntry("error" if kind == "error" else "notice", text, at)] if text else []

    def usage(self, transcript: str, job: Job) -> ConversationUsage:
        responses = Responses()
        for path in [transcript, *_subagent_transcripts(transcript)]:
            for record in lines.records_with(path, b'"tokens"'):
                with suppress(*lines.UNKNOWN_SHAPE):
                    responses.count(record["id"], record.get("model"), _tokens(record["tokens"]))
        return ConversationUsage(responses.tokens, responses.models)


def _typed(record: Record) -> str | None:
    """Return what was typed, without the files and the hooks' text that later parts add."""
    content = record.get("displayContent") or record["content"]
    text: str = content if isinstance(content, str) else content[0].get("text", "")
    return None if text.startswith(_INJECTED) else text or None


def _call(call: Record, at: str) -> TranscriptEntry:
    subject = describe_arguments(call["args"])
    return TranscriptEntry("tool_call", subject, at, call["name"], call["id"])


def _results(record: Record, at: str) -> list[TranscriptEntry]:
    results = [part["functionResponse"] for part in record["content"] if "functionResponse" in part]
    return [TranscriptEntry("tool_result", _output(one), at, call_id=one["id"]) for one in results]


def _output(result: Record) -> str:
    text = "\n".join(map(str, result["response"].values()))
    return text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")


def _kind_of(message: str) -> str:
    if re.search(_BAD_KEY, message, re.IGNORECASE):
        return "auth"
    status = re.search(_STATUS, message)
    return status[1] or status[2] if status else "unknown"


def _tokens(counts: Record) -> Tokens:
    prompt, cached, tools, output = (
        int(counts.get(name) or 0) for name in ("input", "cached", "tool", "output")
    )
    # What came from the cache is a part of the input, but thoughts are no part of the output.
    thoughts = int(counts.get("thoughts") or 0)
    return Tokens(max(prompt - cached, 0) + tools, cached, 0, output + thoughts)


def _subagent_transcripts(transcript: str) -> list[str]:
    """Return the files in the directory that is named after the conversation's id."""
    short_id = transcript.removesuffix(".jsonl").rpartition("-")[2]
    return glob.glob(glob.escape(f"{os.path.dirname(transcript)}/{short_id}") + "*/*.jsonl")
