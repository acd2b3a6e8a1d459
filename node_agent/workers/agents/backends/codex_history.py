"""Reading back Codex's conversation and usage."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress

from node_agent.jobs.registry import Job
from node_agent.protocol.review import QuotaWindow, TranscriptEntry
from node_agent.workers.agents.history import lines
from node_agent.workers.agents.history.format import (
    ConversationUsage,
    HistoryFormat,
    Responses,
    describe_arguments,
    text_of,
    tokens_in,
)
from node_agent.workers.agents.history.lines import Record

_COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")


class CodexHistory(HistoryFormat):
    def entries(self, record: Record) -> list[TranscriptEntry]:
        at = record.get("timestamp")
        if record["type"] == "compacted":
            return [TranscriptEntry("notice", "the conversation was compacted", at)]
        # Messages are read from events, because response items mix them with injected context.
        if record["type"] == "event_msg":
            return _message_entries(record["payload"], at)
        return _tool_entries(record["payload"], at) if record["type"] == "response_item" else []

    def usage(self, transcript: str, job: Job) -> ConversationUsage:
        responses, usage = Responses(), ConversationUsage()
        has_responses = False
        # The worker's own comes last, so that its quota windows are the ones that stay.
        for path in [*_subagent_transcripts(transcript), transcript]:
            for record in lines.records_with(path, b'"token_usage_record"', b'"token_count"'):
                with suppress(*lines.UNKNOWN_SHAPE):
                    payload = record["payload"]
                    if record["type"] == "token_usage_record":
                        _count(responses, payload)
                    elif payload["type"] == "token_count":
                        has_responses |= bool(payload["info"])
                        usage.quota_windows = _windows(payload) or usage.quota_windows
        usage.tokens, usage.models = responses.tokens, responses.models
        if has_responses and not responses.models:
            usage.note = "this version of Codex does not record each response's tokens"
        return usage


def _message_entries(event: Record, at: str | None) -> list[TranscriptEntry]:
    if event["type"] == "item_completed":
        item = event["item"]
        if item["type"] == "UserMessage":
            return [TranscriptEntry("user", text_of(item["content"]), at)]
        if item["type"] == "AgentMessage":
            return [TranscriptEntry("agent", text_of(item["content"]), at)]
    if event["type"] in ("task_complete", "turn_aborted") and event.get("error"):
        return [TranscriptEntry("error", event["error"]["message"], at)]
    if event["type"] == "turn_aborted":
        return [TranscriptEntry("notice", "the turn was interrupted", at)]
    return []


def _tool_entries(item: Record, at: str | None) -> list[TranscriptEntry]:
    if item["type"] in ("function_call", "custom_tool_call"):
        arguments = item["arguments" if item["type"] == "function_call" else "input"]
        with suppress(ValueError):
            arguments = json.loads(arguments)
        subject = describe_arguments(arguments)
        return [TranscriptEntry("tool_call", subject, at, item["name"], item["call_id"])]
    if item["type"] in ("function_call_output", "custom_tool_call_output"):
        return [
            TranscriptEntry("tool_result", text_of(item["output"]), at, call_id=item["call_id"])
        ]
    return []


def _count(responses: Responses, payload: Record) -> None:
    tokens = tokens_in(payload["usage"], *_COUNTS)
    # Codex counts what went through the cache as a part of the input.
    tokens.input = max(tokens.input - tokens.cache_read - tokens.cache_write, 0)
    responses.count(payload["response_id"], payload.get("model"), tokens)


def _windows(event: Record) -> list[QuotaWindow]:
    limits = event.get("rate_limits") or {}
    return [
        QuotaWindow(
            window.get("window_minutes") and int(window["window_minutes"]),
            float(window["used_percent"]),
            window.get("resets_at") and float(window["resets_at"]),
        )
        for window in filter(None, [limits.get("primary"), limits.get("secondary")])
    ]


def _subagent_transcripts(transcript: str) -> Iterator[str]:
    """Yield the rollouts of its subagents, whose tokens are not in the parent's."""
    root = _session_meta(transcript).get("id")
    sessions = transcript.rsplit("/", 4)[0]
    # The names begin with the day and time, so a subagent's sorts after the first of that day.
    for path in glob.iglob(f"{glob.escape(sessions)}/*/*/*/rollout-*.jsonl"):
        if root and path >= os.path.dirname(transcript):
            meta = _session_meta(path)
            if meta.get("session_id") == root and meta.get("parent_thread_id"):
                yield path


def _session_meta(path: str) -> Record:
    with suppress(OSError, StopIteration, *lines.UNKNOWN_SHAPE):
        line, _ = next(lines.forwards(path))
        return dict((lines.decode(line or b"") or {})["payload"])
    return {}
