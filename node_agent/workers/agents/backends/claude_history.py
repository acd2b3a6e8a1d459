"""Reading back Claude Code's conversation and usage."""

import os
from contextlib import suppress

from node_agent.jobs.registry import Job
from node_agent.protocol.review import QuotaWindow, Tokens, TranscriptEntry
from node_agent.workers.agents.backends import claude_status_line, claude_transcript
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
from node_agent.workers.agents.transcript import Accepted, Blocked, Failed, Replied

_RESPONSE_COUNTS = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
_TOTAL_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
_WINDOW_MINUTES = {"five_hour": 5 * 60, "seven_day": 7 * 24 * 60}
_UNDERCOUNT = "side requests, such as compaction, are counted only when Claude Code exits"


class ClaudeHistory(HistoryFormat):
    def entries(self, record: Record) -> list[TranscriptEntry]:
        at = record.get("timestamp")
        if record.get("isSidechain"):
            return []
        if record.get("isCompactSummary"):
            return [TranscriptEntry("notice", "the conversation was compacted", at)]
        found = []
        for event in claude_transcript.parse(record, 0):
            if isinstance(event, Accepted):
                found.append(TranscriptEntry("user", event.text, at))
            elif isinstance(event, Replied):
                found.append(TranscriptEntry("agent", event.text, at))
            elif isinstance(event, Failed):
                found.append(TranscriptEntry("error", event.message, at))
            elif isinstance(event, Blocked):
                found.append(TranscriptEntry("notice", f"a hook blocked it: {event.reason}", at))
        return found + _tool_entries(record, at)

    def usage(self, transcript: str, job: Job) -> ConversationUsage:
        """Take the exact total that was written at the last exit, and add the responses since."""
        usage, responses = ConversationUsage(), Responses()
        latest_response_at = exited_at = ""
        for record in lines.records_with(transcript, b'"usage"', b'"cost-state"'):
            with suppress(*lines.UNKNOWN_SHAPE):
                if record["type"] == "cost-state":
                    usage, responses, exited_at = _total(record), Responses(), latest_response_at
                elif record["type"] == "assistant":
                    _count(responses, record)
                    latest_response_at = str(record["timestamp"])
        conversation = transcript.removesuffix(".jsonl")
        for path in _subagent_transcripts(conversation):
            for record in lines.records_with(path, b'"usage"'):
                with suppress(*lines.UNKNOWN_SHAPE):
                    if record["type"] == "assistant" and record["timestamp"] > exited_at:
                        _count(responses, record)
        usage.tokens += responses.tokens
        usage.models |= responses.models
        if responses.tokens != Tokens():
            usage.note = _UNDERCOUNT
        with suppress(*lines.UNKNOWN_SHAPE):
            _add_live_figures(usage, claude_status_line.read(job), os.path.basename(conversation))
        return usage


def _subagent_transcripts(conversation: str) -> list[str]:
    """List them without following links, by which a worker could send us through the whole disk."""
    top = f"{conversation}/subagents"
    found = [] if os.path.islink(conversation) or os.path.islink(top) else os.walk(top)
    return [f"{at}/{name}" for at, _, names in found for name in names if name.endswith(".jsonl")]


def _tool_entries(record: Record, at: str | None) -> list[TranscriptEntry]:
    content = record["message"]["content"] if record["type"] in ("user", "assistant") else []
    found = []
    for block in content if isinstance(content, list) else []:
        if block["type"] == "tool_use":
            subject = describe_arguments(block["input"])
            found.append(TranscriptEntry("tool_call", subject, at, block["name"], block["id"]))
        elif block["type"] == "tool_result":
            result = text_of(block.get("content") or "")
            found.append(TranscriptEntry("tool_result", result, at, call_id=block["tool_use_id"]))
    return found


def _count(responses: Responses, record: Record) -> None:
    message = record["message"]
    responses.count(message["id"], message["model"], tokens_in(message["usage"], *_RESPONSE_COUNTS))


def _total(record: Record) -> ConversationUsage:
    by_model = record["modelUsage"]
    tokens = sum((tokens_in(used, *_TOTAL_COUNTS) for used in by_model.values()), Tokens())
    usage = ConversationUsage(tokens, set(by_model), float(record["totalCostUSD"]))
    if record.get("hasUnknownModelCost"):
        usage.note = "Claude Code does not know this model's prices, so the cost is a guess"
    return usage


def _add_live_figures(usage: ConversationUsage, shown: Record, conversation: str) -> None:
    if shown["session_id"] != conversation:
        return
    # Both figures are running totals, so the larger is the later.
    usage.cost_usd = max(usage.cost_usd or 0, float(shown["cost"]["total_cost_usd"]))
    for name, minutes in _WINDOW_MINUTES.items():
        if window := (shown.get("rate_limits") or {}).get(name):
            used, resets_at = float(window["used_percentage"]), float(window["resets_at"])
            usage.quota_windows.append(QuotaWindow(minutes, used, resets_at))
